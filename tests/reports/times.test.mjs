import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { modelBatch } from "../support/models.mjs";
import { pooled } from "../support/pool.mjs";
import { assertWithin, httpError, range, scenario, sleep } from "../support/scenario.mjs";

const timesOf = ({ heldMs, unheldMs, idleMs }) => ({ heldMs, unheldMs, idleMs });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** The run must have had a call throughout, so that idle time cannot make up for any that is lost. */
function assertAddsUp(report, clock) {
  assertWithin(report.elapsedMs, clock.elapsed - 0.001, clock.elapsed + 0.001, "elapsedMs");
  assertWithin(report.idleMs, 0, 0.001, "idleMs");
  for (const { name, heldMs, unheldMs, idleMs } of [report, ...report.scopes]) {
    const whole = sum([...Object.values(heldMs), unheldMs, idleMs]);
    assertWithin(whole, clock.elapsed - 0.001, clock.elapsed + 0.001, `the time of ${name}`);
  }
}

scenario("10 calls of 1 s at a cap of 4 are held for 2 s, and have room for 1 s", async (clock) => {
  let report;
  await mapLimit(range(10), 4, () => sleep(1000), { onProgress: (it) => ({ report } = it) });
  const expected = { heldMs: { concurrency: 2000 }, unheldMs: 1000, idleMs: 0 };
  assert.deepEqual([report, ...report.scopes].map(timesOf), [expected, expected]);
  assertAddsUp(report, clock);
});

scenario("a run counts from its first call, and the time between calls is idle", async () => {
  const limiter = createLimiter({ concurrency: 4 });
  await sleep(5000);
  assert.deepEqual([limiter.report().elapsedMs, limiter.report().scopes], [0, []]);
  await mapLimit([0], limiter, () => sleep(100));
  await sleep(700);
  await limiter.run(() => sleep(200));
  assert.deepEqual(timesOf(limiter.report()), { heldMs: {}, unheldMs: 300, idleMs: 700 });
});

scenario("a pause of 3 s is 3 s, and a report in the middle of it has its share", async (clock) => {
  const limiter = createLimiter({ concurrency: 1 });
  const batch = mapLimit(range(4), limiter, () => sleep(1000));
  await sleep(1500);
  limiter.pause();
  await sleep(1000);
  assert.deepEqual(limiter.report().heldMs, { concurrency: 1500, paused: 1000 });
  await sleep(2000);
  limiter.resume();
  await batch;
  const report = limiter.report();
  assert.deepEqual(report.scopes[0].heldMs, { concurrency: 3500, paused: 3000 });
  assertAddsUp(report, clock);
});

scenario("a ceiling's time goes under its name, in its own scope alone", async (clock) => {
  const perScope = (name) => (name === "slow" ? { requestsPerSecond: 1 } : {});
  const limiter = createLimiter({ concurrency: 50, perScope });
  const run = (scope) => range(5).map(() => limiter.run(() => sleep(100), { scope }));
  await Promise.all([...run("slow"), ...run("quick")]);
  const report = limiter.report();
  const [slow, quick] = report.scopes;
  assertWithin(slow.heldMs.requestsPerSecond, 4000, 4100);
  assert.deepEqual([slow.limit.requestsPerSecond, slow.limit.source], [1, "options"]);
  assert.deepEqual([quick.heldMs, quick.unheldMs, quick.limit], [{}, 100, undefined]);
  assertAddsUp(report, clock);
});

scenario("a Retry-After of 7 s is 7 s throttled", async (clock) => {
  const limiter = createLimiter({ concurrency: 4, idempotent: true });
  await limiter.run(({ attempt }) => {
    if (attempt === 1) throw httpError(429, { "retry-after": "7" });
  });
  assertWithin(limiter.report().heldMs.throttled, 7000, 7500);
  assertAddsUp(limiter.report(), clock);
});

scenario("a limit of 10 a second is found, and takes over 80% of the time", async (clock) => {
  const { limiter, run } = modelBatch({ limits: [{ requests: 10 }] });
  await run(900);
  const report = limiter.report();
  const { limit, heldMs } = report.scopes.find(({ lane }) => lane === "request");
  assertWithin(limit.requestsPerSecond, 8, 12);
  assert.equal(limit.source, "refusals");
  for (const { pace, throttled } of [heldMs, report.heldMs]) {
    assertWithin((pace + throttled) / report.elapsedMs, 0.8, 1);
  }
  assertAddsUp(report, clock);
});

scenario("an outage of 60 s is held as one, until the test that finds it over", async (clock) => {
  const outages = [{ from: 5000, to: 65_000, fault: 503 }];
  const { limiter, run } = modelBatch({ outages }, { concurrency: 8 });
  await run(200);
  const report = limiter.report();
  assertWithin(report.heldMs.outage, 55_000, 80_000);
  const { timeline, heldMs } = report.scopes.find(({ lane }) => lane === "request");
  assertWithin(sum(timeline.map((it) => it.outageMs)) - heldMs.outage, -0.001, 0.001);
  assert.ok(timeline.every(({ startMs, outageMs }) => !outageMs || startMs >= 4000));
  assertAddsUp(report, clock);
});

scenario("a pool member's outage is its own, and not the run's", async (clock) => {
  const east = { outages: [{ from: 2000, to: 22_000, fault: 503 }] };
  const { limiter, run, served } = pooled({ east, west: {} }, { idempotent: true });
  await run("fetch", 3000);
  const report = limiter.report();
  const members = report.scopes.filter(({ type, lane }) => type === "member" && lane === "request");
  assert.deepEqual(
    members.map(({ name }) => name),
    ["east", "west"],
  );
  assert.deepEqual(
    members.map(({ succeeded }) => succeeded),
    served(),
  );
  assertWithin(members[0].heldMs.outage, 17_000, 35_000);
  assert.deepEqual([members[1].heldMs.outage, report.heldMs.outage], [undefined, undefined]);
  assertAddsUp(report, clock);
});

scenario("calls that wait for room in a budget are held for it", async (clock) => {
  const limiter = createLimiter({ concurrency: 8, budget: { limit: 150 } });
  const worker = async (_item, _index, call) => {
    await sleep(1000);
    call.reportUsage(10);
  };
  await mapSettled(range(4), limiter, worker, { cost: 100 });
  const report = limiter.report();
  assert.deepEqual(timesOf(report), { heldMs: { budget: 3000 }, unheldMs: 1000, idleMs: 0 });
  assert.deepEqual([report.spent, report.scopes[0].spent], [40, 40]);
  assertAddsUp(report, clock);
});
