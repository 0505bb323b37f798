import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { fakeClock } from "paceline/testing";

const SEEDS = Number(process.env.SEEDS ?? 300);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const below = (n) => Math.floor(Math.random() * n);
const pick = (...choices) => choices[below(choices.length)];
const sometimes = (value) => (below(4) === 0 ? value() : undefined);

async function readSome(items, limit, worker, options) {
  const most = sometimes(() => below(10));
  const order = { ordered: pick(true, false), buffer: 1 + below(4) };
  for await (const { index } of mapStream(items, limit, worker, { ...options, ...order })) {
    if (index === most) break;
  }
}

async function* slowly(items) {
  for (const item of items) yield await sleep(below(5)).then(() => item);
}

/** One run, beset by stops, aborts, failing calls and a slow or failing store. */
async function eventfulRun(clock, stored, ids) {
  const faults = [];
  const reports = [];
  const unrecorded = new Set();
  let [open, writing] = [0, 0];
  const isFlaky = below(4) === 0;
  const answer = (action) => {
    const act = () => (isFlaky && below(15) === 0 ? assert.fail("the store failed") : action());
    return below(2) ? act() : sleep(below(10)).then(act);
  };
  const opened = {
    read: (key) => answer(() => stored.get(key)),
    async write({ key, ...record }) {
      if (open !== 1 || stored.has(key)) faults.push(`wrote ${key}`);
      writing++;
      try {
        await answer(() => "value" in record && stored.set(key, record));
      } finally {
        writing--;
        unrecorded.delete(key);
      }
    },
    close() {
      if (open-- !== 1 || writing > 0) faults.push("closed too soon");
      return answer(() => {});
    },
  };

  const limiter = createLimiter({ concurrency: 1 + below(4) });
  const signal = sometimes(() => AbortSignal.timeout(below(100)));
  async function worker(id, _index, call) {
    if (stored.has(`${id}`)) faults.push(`ran ${id} again`);
    await sleep(below(20));
    if (below(10) === 0) throw { status: pick(400, 429, 503) };
    if (!call.signal.aborted) unrecorded.add(`${id}`);
    return id;
  }
  const batch = pick(mapLimit, mapSettled, readSome)(
    pick(ids, ids.values(), slowly(ids)),
    limiter,
    worker,
    {
      checkpoint: { open: () => answer(() => ++open && opened) },
      job: "job",
      key: (id) => id,
      onProgress: (progress) => reports.push(progress),
      idempotent: pick(true, false),
      timeout: sometimes(() => 15),
      stopSignal: sometimes(() => AbortSignal.timeout(below(100))),
      signal,
    },
  );
  await clock.run(Promise.allSettled([batch]));

  assert.deepEqual({ faults, open, unrecorded }, { faults: [], open: 0, unrecorded: new Set() });
  assert.equal(
    reports.findIndex(({ state }) => state === "ended"),
    reports.length - 1,
  );
  assert.ok(reports.every(({ waiting, skipped }) => waiting >= 0 && skipped >= 0));
  await clock.advance(200);
  assert.deepEqual([limiter.stats().running, clock.pendingTimers], [0, 0]);
}

test("however a run ends, each success is recorded once, and nothing is left open", async () => {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const clock = fakeClock({ seed });
    try {
      const stored = new Map();
      const ids = Array.from({ length: below(16) }, (_, id) => id);
      await eventfulRun(clock, stored, ids);
      await eventfulRun(clock, stored, ids);
      for (const [key, { value }] of stored) assert.equal(value, Number(key));
    } catch (cause) {
      throw new Error(`seed ${seed} fails`, { cause });
    } finally {
      clock.restore();
    }
  }
});
