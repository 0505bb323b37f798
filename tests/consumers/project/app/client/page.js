"use client";

import { useEffect, useState } from "react";
import { batch } from "../../batch.mjs";

export default function Page() {
  const [report, setReport] = useState();
  useEffect(() => void batch().then(setReport), []);
  return report && <output>{JSON.stringify(report)}</output>;
}
