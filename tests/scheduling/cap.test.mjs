import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { probe } from "paceline/testing";
import {
  assertBackend,
  failure,
  gauge,
  never,
  range,
  scenario,
  sleep,
  tally,
} from "../support/scenario.mjs";

const overHttp = { n: 40, limit: 4, latency: 80, http: true, log() {} };

test("a real server that holds 40 calls for 80 ms each sees a peak of exactly 4", async () => {
  assertBackend();
  const { peak } = await probe(overHttp, (ids, vendor) =>
    mapLimit(ids, 4, (id) => vendor.call(id)),
  );
  assert.equal(peak, 4);
});

test("the same check fails with Promise.all", async () => {
  const unbounded = (ids, vendor) => Promise.all(ids.map((id) => vendor.call(id)));
  await assert.rejects(probe(overHttp, unbounded), /peak|at once/);
});

scenario("a freed slot is used at once, whichever call frees it", async (clock) => {
  await mapLimit([1000, ...range(10).fill(100)], 2, (ms) => sleep(ms));
  assert.equal(clock.elapsed, 1000);
});

scenario("the cap spans every batch, task and scope of a limiter", async () => {
  const limiter = createLimiter({ concurrency: 3 });
  const server = gauge();
  await Promise.all([
    mapLimit(range(20), limiter, () => server.work(30), { scope: "a" }),
    mapLimit(range(20), limiter, () => server.work(50), { scope: "b" }),
    ...range(20).map(() => limiter.run(() => server.work(70))),
  ]);
  assert.equal(server.peak, 3);
});

scenario("20,000 calls submitted and started in one turn all run once", async () => {
  const { run } = createLimiter({ concurrency: 20_000 });
  const values = await Promise.all(range(20_000).map((id) => run(() => id, { tenant: `t${id}` })));
  assert.deepEqual(values, range(20_000));
});

scenario("24 calls that ignore their signal all time out, and never exceed the cap", async () => {
  const server = gauge();
  const outcomes = await mapSettled(range(24), 4, () => server.work(600), { timeout: 100 });
  assert.deepEqual(tally(outcomes), { TIMEOUT: 24 });
  assert.equal(server.peak, 4);
  await sleep(600);
});

scenario("a timeout is reported at once, and the late value goes to onEvent", async (clock) => {
  const late = [];
  const onEvent = (event) => event.type === "late" && late.push(event.value);
  const { run, stats } = createLimiter({ concurrency: 1, timeout: 100, onEvent });
  let signal;
  const error = await failure(
    run((call) => sleep(300).then(() => (signal = call.signal) && "partial")),
  );
  assert.deepEqual([error.code, clock.elapsed, stats().running], ["TIMEOUT", 100, 1]);
  await sleep(201);
  assert.deepEqual([late, signal.reason, stats().running], [["partial"], error, 0]);
});

scenario("a timed-out attempt is not retried until it has settled", async () => {
  const server = gauge();
  const worker = (_item, _index, { attempt }) => server.work(attempt === 1 ? 900 : 10);
  const [outcome] = await mapSettled([0], 4, worker, { timeout: 100, idempotent: true });
  assert.deepEqual(
    outcome.attempts.map(({ kind }) => kind),
    ["transient", "ok"],
  );
  assert.equal(server.peak, 1);
});

scenario("a call that waits 5 s in the queue still gets its full second", async (clock) => {
  const { run } = createLimiter({ concurrency: 1 });
  void run(() => sleep(5000));
  const error = await failure(run(({ signal }) => sleep(9000, signal), { timeout: 1000 }));
  assert.deepEqual([error.code, clock.elapsed], ["TIMEOUT", 6000]);
});

test("workers that block as they start take nothing from each other's deadlines", async () => {
  assertBackend();
  const blocked = new Int32Array(new SharedArrayBuffer(4));
  const worker = (item) => {
    if (item === 0) Atomics.wait(blocked, 0, 0, 1200);
    return sleep(5).then(() => item);
  };
  assert.deepEqual(await mapLimit([0, 1], 2, worker, { timeout: 1000 }), [0, 1]);
});

scenario("totalTimeout counts queueing, running and backing off", async (clock) => {
  const { run } = createLimiter({ concurrency: 2, totalTimeout: 200 });
  const errors = await Promise.all([
    failure(run(() => Promise.reject({ status: 503 }), { idempotent: true })),
    ...range(3).map(() => failure(run(({ signal }) => sleep(900, signal)))),
  ]);
  assert.deepEqual(
    errors.map(({ code }) => code),
    range(4).fill("TIMEOUT"),
  );
  assert.deepEqual([errors[0].cause, clock.elapsed], [{ status: 503 }, 200]);
});

scenario("slots held by hung calls for ten more deadlines are written off", async (clock) => {
  const limiter = createLimiter({ concurrency: 2, timeout: 100 });
  const results = await Promise.allSettled(range(5).map(() => limiter.run(never)));
  assert.deepEqual(tally(results), { TIMEOUT: 2, STALLED: 3 });
  assert.match(results[4].reason.message, /signal/);
  assert.equal(clock.elapsed, 1100);
  assert.equal(await limiter.run(() => "recovered"), "recovered");
});

scenario("a stall stops a batch rather than pile more hung calls on the server", async () => {
  const outcomes = await mapSettled(range(50), 2, never, { timeout: 100 });
  assert.deepEqual(tally(outcomes), { TIMEOUT: 2, SKIPPED: 48 });
  assert.equal(outcomes[49].reason.cause.code, "STALLED");
});

scenario("a call that comes long after a stall is not failed for it", async () => {
  const { run } = createLimiter({ concurrency: 1, timeout: 100 });
  await failure(run(never));
  await sleep(60_000);
  assert.equal(await run(() => "fine"), "fine");
});

scenario("a retry does not wait for ever on an attempt that never settles", async () => {
  const worker = (item) => (item === 0 ? never() : sleep(50));
  const outcomes = await mapSettled(range(200), 4, worker, { timeout: 100, idempotent: true });
  assert.deepEqual(tally(outcomes), { TIMEOUT: 1, fulfilled: 199 });
});

scenario("finishing never aborts a call's signal", async () => {
  const controller = new AbortController();
  const options = { timeout: 100, signal: controller.signal };
  const [signal] = await mapLimit([0], 1, (_item, _index, call) => call.signal, options);
  controller.abort();
  await sleep(1000);
  assert.equal(signal.aborted, false);
});

scenario("a deadline beyond the range of timers is kept", async (clock) => {
  const timeout = 40 * 86_400_000;
  await failure(mapLimit([0], 1, never, { timeout }));
  assert.ok(Math.max(...clock.delays) < 2 ** 31);
  assert.equal(clock.elapsed, timeout);
});

scenario("nothing stalls when the wall clock jumps back a day", async (clock) => {
  const work = mapLimit(range(4), { concurrency: 1, requestsPerSecond: 1 }, () => {
    clock.jumpWallClock(-86_400_000);
  });
  await work;
  assert.equal(clock.elapsed, 3000);
});

function runScript(source) {
  const script = `import * as p from "paceline"; ${source}; console.log(p.backend())`;
  const options = { encoding: "utf8", timeout: 60_000, cwd: import.meta.dirname };
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", script], options);
  assert.equal(output.trim(), process.env.PACELINE_BACKEND || "native");
}

test("a process with a 3 minute timeout exits as soon as its tasks end", () => {
  runScript(`await p.createLimiter({ concurrency: 2, timeout: 180_000 })
    .run(() => new Promise((resolve) => setTimeout(resolve, 5)))`);
});

test("a process stays alive while a pause has work behind it", () => {
  runScript(`await p.mapLimit([0], 1, (_item, _index, { attempt }) => {
    if (attempt === 1) throw { status: 429, headers: { "retry-after-ms": "300" } };
  }, { idempotent: true })`);
});

test("a worker may fire another limiter's fake timer", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const timedOut = failure(mapLimit([0], 1, never, { timeout: 100 }));
  await new Promise(setImmediate);
  const worker = (item) => t.mock.timers.tick(100) ?? item;
  assert.deepEqual(
    await mapLimit(range(4), { concurrency: 4, requestsPerSecond: 9 }, worker),
    range(4),
  );
  assert.equal((await timedOut).code, "TIMEOUT");
});
