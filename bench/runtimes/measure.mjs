// Runs inside the runtime being measured, so it may use nothing of Node's.
import pMap from "p-map";
import { backend, mapLimit } from "paceline";

const CAP = 16;
const SIZES = [10, 1000, 200_000];
/** Enough work per sample that a clock which counts whole milliseconds does not matter. */
const ITEMS_PER_SAMPLE = 400_000;
const ROUNDS = 7;

const double = async (item) => item * 2;

const CONTENDERS = {
  mapLimit: (items) => mapLimit(items, CAP, double),
  "p-map": (items) => pMap(items, double, { concurrency: CAP }),
  async pool(items) {
    const results = new Array(items.length);
    let next = 0;
    const drain = async () => {
      for (let index = next++; index < items.length; index = next++) {
        results[index] = await double(items[index]);
      }
    };
    await Promise.all(Array.from({ length: Math.min(CAP, items.length) }, drain));
    return results;
  },
};

/** For each batch size, each contender's best time in nanoseconds per item. */
export async function measure() {
  const rows = [];
  for (const size of SIZES) {
    const items = Array.from({ length: size }, (_, index) => index);
    const row = { backend: backend(), size };
    // Taking turns spreads any noise evenly, and the best round has least of it.
    for (let round = 0; round < ROUNDS; round++) {
      for (const [name, run] of Object.entries(CONTENDERS)) {
        row[name] = Math.min(row[name] ?? Infinity, await sample(name, run, items));
      }
    }
    rows.push(row);
  }
  return rows;
}

async function sample(name, run, items) {
  const startedAt = await now();
  let results;
  for (let done = 0; done < ITEMS_PER_SAMPLE; done += items.length) results = await run(items);
  const elapsed = (await now()) - startedAt;
  if (!items.every((item) => results[item] === item * 2)) throw new Error(`${name} is wrong`);
  return (elapsed * 1e6) / ITEMS_PER_SAMPLE;
}

/** A Worker's clock is only sure to move after I/O. */
async function now() {
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now();
}
