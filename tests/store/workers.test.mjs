import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { mockVendor } from "paceline/testing";
import { range } from "./simulation.mjs";
import { startWorkers } from "./workerd.mjs";

// Workers always run the wasm core, so once is enough.
const OPTIONS = { timeout: 90_000, skip: process.env.PACELINE_BACKEND === "native" };

async function startFleet(t, size, limits, vendorOptions) {
  const vendor = mockVendor({ latency: 50, dialect: "retry-after-ms", ...vendorOptions });
  const { url, close } = await vendor.listen();
  t.after(close);
  return { vendor, workers: await startWorkers(t, { size, limits, vendorUrl: url }) };
}

async function batch(worker, count) {
  assert.deepEqual(await worker(`/batch/${count}`), Array(count).fill(200));
}

test("8 isolates with a cap of 8 peak at 8, and all get work", OPTIONS, async (t) => {
  const { vendor, workers } = await startFleet(t, 8, { concurrency: 8 });
  await Promise.all(workers.flatMap((worker) => [batch(worker, 40), batch(worker, 40)]));
  assert.equal(vendor.peak, 8);
  const firstHalf = vendor.requests.slice(0, vendor.count() / 2);
  assert.equal(new Set(firstHalf.map(({ path }) => path.split("/")[1])).size, 8);
});

test("a 429 that one isolate sees pauses them all within 250 ms", OPTIONS, async (t) => {
  const faults = ({ index }) => (index === 120 ? { status: 429, waitMs: 2000 } : undefined);
  const { vendor, workers } = await startFleet(t, 4, { concurrency: 8 }, { faults });
  await Promise.all(workers.map((worker) => batch(worker, 60)));
  const delays = vendor.requests.map(({ startedAt }) => startedAt - vendor.requests[120].endedAt);
  const last = Math.max(...delays.filter((delay) => delay < 1990));
  t.diagnostic(`the last call began ${Math.round(last)} ms after the 429`);
  assert.ok(last <= 250);
});

test("a request that ends hands its slots to the next isolate", OPTIONS, async (t) => {
  const { vendor, workers } = await startFleet(t, 3, { concurrency: 1 }, { latency: 1 });
  // Enough in a row on each for its limiter to linger, with a timer that outlives the response.
  for (const worker of [...workers, ...workers]) for (const _ of range(8)) await batch(worker, 1);
  const gaps = vendor.requests.slice(1).map((r, at) => r.startedAt - vendor.requests[at].endedAt);
  assert.ok(Math.max(...gaps) < 5000, "a lease was left to expire");
});

test("an object that is evicted in mid-batch keeps the cap", OPTIONS, async (t) => {
  const latency = ({ index }) => (index < 2 ? 4000 : 50);
  const { vendor, workers } = await startFleet(t, 3, { concurrency: 4 }, { latency });
  const work = Promise.all(workers.map((worker) => batch(worker, 60)));
  for (const _ of range(4)) {
    await sleep(700);
    assert.equal(await workers[0]("/evict"), "evicted");
  }
  await work;
  assert.deepEqual([vendor.peak, vendor.count()], [4, 180]);
});

test("the slots of a request that dies come back, to any isolate", OPTIONS, async (t) => {
  const { workers } = await startFleet(t, 2, { concurrency: 2 });
  for (const heir of workers) {
    assert.equal(await workers[0]("/desert/2"), "gone");
    const diedAt = performance.now();
    await batch(heir, 2);
    const delay = Math.round(performance.now() - diedAt);
    t.diagnostic(`they were back after ${delay} ms`);
    assert.ok(delay < 10_000);
  }
});
