// Times one contender, in a process of its own so that none shapes another's heap or compiled code.
// node time-one.mjs NAME SIZE CAP
// When it is forked, it runs the rounds that its parent asks for.

import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import { OURS, PEERS } from "./contenders.mjs";
import { serveRounds } from "./rounds.mjs";

const ITEMS_PER_SAMPLE = 20_000;
const LEAST_SAMPLES = 2;
const LEAST_TIME = 700;
const ROUND_TIME = 25;
/** Between two readings of the clock, which cost as much as an item. */
const ITEMS_PER_READING = 100;

const [name, size, cap] = process.argv.slice(2).map((word) => Number(word) || word);
const run = await (OURS[name] ?? PEERS[name])(cap);
const items = Array.from({ length: size }, (_, index) => index);

if (process.send) serveRounds(round);
else await printBest();

async function runBatches(batches) {
  for (let batch = 0; batch < batches; batch++) assert.equal((await run(items)).length, size);
}

async function round() {
  const [batches, end] = [Math.ceil(ITEMS_PER_READING / size), performance.now() + ROUND_TIME];
  let done = 0;
  for (; done === 0 || performance.now() < end; done += batches * size) await runBatches(batches);
  return done;
}

async function printBest() {
  const batches = Math.ceil(ITEMS_PER_SAMPLE / size);

  const began = performance.now();
  let [best, peakMemory] = [Infinity, 0];
  for (
    let samples = 0;
    samples < LEAST_SAMPLES || performance.now() - began < LEAST_TIME;
    samples++
  ) {
    const start = performance.now();
    await runBatches(batches);
    best = Math.min(best, performance.now() - start);
    peakMemory ||= process.resourceUsage().maxRSS;
    await nextTurn();
  }
  console.log(JSON.stringify({ ns: (best * 1e6) / (batches * size), peakMemory }));
}
