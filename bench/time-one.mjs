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
/** In µs of CPU time, so that a busy machine does not cut the warm-up short. */
const ROUND_TIME = 20_000;
/** Between two readings of the clock, which cost as much as several items. */
const ITEMS_PER_READING = 1000;

const [name, size, cap] = process.argv.slice(2).map((word) => Number(word) || word);
const run = await (OURS[name] ?? PEERS[name])(cap);
const items = Array.from({ length: size }, (_, index) => index);

if (process.send) serveRounds(round);
else await printBest();

async function runBatches(batches) {
  for (let batch = 0; batch < batches; batch++) assert.equal((await run(items)).length, size);
}

function cpuTime() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

async function round() {
  const [batches, end] = [Math.ceil(ITEMS_PER_READING / size), cpuTime() + ROUND_TIME];
  let done = 0;
  for (; cpuTime() < end; done += batches * size) await runBatches(batches);
  return done;
}

async function printBest() {
  const batches = Math.ceil(ITEMS_PER_SAMPLE / size);

  const began = performance.now();
  let best = Infinity;
  for (
    let samples = 0;
    samples < LEAST_SAMPLES || performance.now() - began < LEAST_TIME;
    samples++
  ) {
    const start = performance.now();
    await runBatches(batches);
    best = Math.min(best, performance.now() - start);
    await nextTurn();
  }
  console.log(JSON.stringify({ ns: (best * 1e6) / (batches * size) }));
}
