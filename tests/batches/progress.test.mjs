import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { fakeClock, mockVendor } from "paceline/testing";

const range = (n) => Array.from({ length: n }, (_, index) => index);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function setUp(t) {
  const clock = fakeClock();
  t.after(clock.restore);
  const reports = [];
  const at = (ms) => reports.find(({ elapsedMs }) => elapsedMs >= ms);
  return { clock, reports, at, onProgress: (progress) => reports.push(progress) };
}

function assertHas(progress, expected) {
  assert.deepEqual(progress, { ...progress, ...expected });
}

async function drain(...batch) {
  for await (const _ of mapStream(...batch));
}

for (const [way, run] of Object.entries({ mapLimit, mapSettled, mapStream: drain })) {
  test(`${way} reports at the start, four times a second, and once at the end`, async (t) => {
    const { clock, reports, onProgress } = setUp(t);
    await clock.run(run(range(1_200), 4, () => sleep(7), { onProgress }));
    const times = reports.map(({ elapsedMs }) => elapsedMs);
    assert.deepEqual(times, [...range(9).map((tick) => tick * 250), 2_100]);
    for (const { done, running, waiting } of reports) assert.equal(done + running + waiting, 1_200);
    assertHas(reports[0], { state: "running", total: 1_200, done: 0, etaMs: undefined });
    assertHas(reports.at(-1), { state: "ended", done: 1_200, running: 0, waiting: 0, etaMs: 0 });
    assert.equal(clock.pendingTimers, 0);
  });
}

test("a steady batch has its true rate and time left", async (t) => {
  const { clock, at, onProgress } = setUp(t);
  await clock.run(mapLimit(range(400), 4, () => sleep(100), { onProgress }));
  assertHas(at(5_250), { done: 208, running: 4, concurrency: 4, limitedBy: "concurrency" });
  assert.ok(Math.abs(at(5_250).rate - 40) < 1);
  assert.ok(Math.abs(at(5_250).etaMs - 4_750) < 200);
});

test("the rate follows a batch that slows down", async (t) => {
  const { clock, at, onProgress } = setUp(t);
  await clock.run(
    mapLimit(range(1_100), 1, (id) => sleep(id < 1_000 ? 10 : 1_000), { onProgress }),
  );
  assert.ok(Math.abs(at(60_000).rate - 1) < 0.1);
});

test("a 429 of a worker's request is counted, with the wait and its end", async (t) => {
  const { clock, reports, at, onProgress } = setUp(t);
  const vendor = mockVendor({ faults: [{ status: 429, waitMs: 5_000 }] });
  const limiter = createLimiter({ concurrency: 1, fetch: vendor.fetch });
  const began = Date.now();
  const worker = async (_id, _index, call) => (await call.fetch(vendor.url)).json();
  await clock.run(mapLimit(range(3), limiter, worker, { onProgress }));
  assertHas(at(1_000), { done: 0, throttled: 1, retries: 0, limitedBy: "throttled" });
  assert.ok(at(1_000).limitedUntil >= began + 5_000 && at(1_000).limitedUntil < began + 7_000);
  assertHas(reports.at(-1), { done: 3, throttled: 1, retries: 1, limitedBy: undefined });
});

test("only ok is done, and two batches on one limiter count apart", async (t) => {
  const { clock, reports, onProgress } = setUp(t);
  const limiter = createLimiter({ concurrency: 4, idempotent: true, maxAttempts: 3 });
  const answer = (status) => sleep(10).then(() => new Response("", { status }));
  const other = mapSettled([503, 503], limiter, answer);
  await clock.run(Promise.all([mapLimit([200, 404, 503], limiter, answer, { onProgress }), other]));
  assertHas(reports.at(-1), { total: 3, done: 1, failed: 2, retries: 2 });
});

test("a lazy source has no total until it ends", async (t) => {
  const { clock, reports, at, onProgress } = setUp(t);
  await clock.run(mapLimit(range(10).values(), 2, () => sleep(300), { onProgress }));
  assertHas(at(500), { total: undefined, etaMs: undefined, done: 2, running: 2 });
  assertHas(reports.at(-1), { total: 10, done: 10 });
});

test("a stop is reported at once, and what never started as skipped", async (t) => {
  const { clock, reports, at, onProgress } = setUp(t);
  const options = { onProgress, stopSignal: AbortSignal.timeout(110) };
  await clock.run(mapSettled(range(10), 2, () => sleep(100), options));
  assertHas(at(1), { state: "stopping", elapsedMs: 110, running: 2 });
  assertHas(reports.at(-1), { state: "ended", done: 4, failed: 0, skipped: 6 });
});

test("a mapLimit that fails reports its end when its running calls have finished", async (t) => {
  const { clock, reports, onProgress } = setUp(t);
  const worker = (id) => (id === 0 ? sleep(100) : Promise.reject(new Error("no")));
  await assert.rejects(clock.run(mapLimit(range(10), 2, worker, { onProgress })), /no/);
  await clock.advance(1_000);
  assertHas(reports.at(-1), { state: "ended", done: 1, failed: 1, skipped: 8 });
  assert.equal(reports.filter(({ state }) => state === "ended").length, 1);
});

test("restored items are done, but no part of the rate", async (t) => {
  const { clock, reports, onProgress } = setUp(t);
  const read = (key) => (Number(key) < 90 ? { value: 1 } : undefined);
  const checkpoint = { open: () => ({ read, write() {}, close() {} }) };
  const options = { onProgress, checkpoint, job: "job", key: (id) => id };
  await clock.run(mapLimit(range(100), 1, () => sleep(100), options));
  assertHas(reports.at(-1), { done: 100, restored: 90, rate: 10 });
});

test("an observer may stop the batch from any report", async (t) => {
  const { clock } = setUp(t);
  for (const when of [0, 250]) {
    const stop = new AbortController();
    const onProgress = ({ elapsedMs }) => elapsedMs >= when && stop.abort();
    const options = { onProgress, stopSignal: stop.signal };
    const outcomes = await clock.run(mapSettled(range(9), 1, () => sleep(100), options));
    assert.equal(outcomes.filter(({ status }) => status === "fulfilled").length, when ? 3 : 0);
  }
});

test("an observer that throws, rejects or scribbles harms nothing", async (t) => {
  const { clock } = setUp(t);
  const observers = [assert.fail, async () => assert.fail(), (progress) => (progress.total = 0)];
  for (const onProgress of observers) {
    const worker = (id) => sleep(200).then(() => id);
    assert.deepEqual(await clock.run(mapLimit(range(5), 2, worker, { onProgress })), range(5));
  }
});
