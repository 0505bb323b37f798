// Times one contender, in a process of its own so that none shapes another's heap or compiled code.
// node time-one.mjs NAME SIZE CAP

import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import { OURS, PEERS } from "./contenders.mjs";

const ITEMS_PER_SAMPLE = 20_000;
const LEAST_SAMPLES = 2;
const LEAST_TIME = 700;

const [name, size, cap] = process.argv.slice(2).map((word) => Number(word) || word);
const run = await (OURS[name] ?? PEERS[name])(cap);
const items = Array.from({ length: size }, (_, index) => index);
const batches = Math.ceil(ITEMS_PER_SAMPLE / size);

const began = performance.now();
let [best, peakMemory] = [Infinity, 0];
for (
  let samples = 0;
  samples < LEAST_SAMPLES || performance.now() - began < LEAST_TIME;
  samples++
) {
  const start = performance.now();
  for (let batch = 0; batch < batches; batch++) assert.equal((await run(items)).length, size);
  best = Math.min(best, performance.now() - start);
  peakMemory ||= process.resourceUsage().maxRSS;
  await nextTurn();
}
console.log(JSON.stringify({ ns: (best * 1e6) / (batches * size), peakMemory }));
