import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** Also gives finalizers the time to run. */
export async function collectGarbage() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  await sleep(10);
}
