import * as paceline from "paceline";
import * as testing from "paceline/testing";
import { throttledBatch } from "./throttled.mjs";

export const batch = () => throttledBatch(paceline, testing);
