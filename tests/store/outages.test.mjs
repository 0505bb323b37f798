import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { tally } from "../support/scenario.mjs";
import { range, simulate } from "./simulation.mjs";

/** A vendor that meets every request with `fault` from `from` until `to`. */
function troubled(t, fault, from, to, options) {
  const faults = ({ startedAt }) => (startedAt >= from && startedAt < to ? fault : undefined);
  return simulate(t, { faults, ...options });
}

function settle({ limiter, call }, length) {
  const worker = (item, _, attempt) => call(item, attempt);
  return mapSettled(range(length), limiter, worker, { idempotent: true });
}

const between = (vendor, from, to) =>
  vendor.requests.filter(({ startedAt }) => startedAt >= from && startedAt < to);

/** How often one limiter with no store tests an outage from `from` until `to`. */
async function testsAlone(t, fault, began, from, to) {
  const { clock, vendor } = troubled(t, fault, began, to);
  const call = (item) => vendor.call(item);
  await clock.run(
    settle({ limiter: createLimiter({ concurrency: 32, onEvent() {} }), call }, 1500),
  );
  clock.restore();
  return between(vendor, from, to).length;
}

for (const [size, fault] of [
  [2, 502],
  [8, 502],
  [8, "reset"],
  [8, 503],
  [30, 500],
]) {
  test(`${size} replicas test a minute of ${fault} one call at a time, and lose nothing`, async (t) => {
    const alone = await testsAlone(t, fault, 2000, 7000, 62_000);
    const { clock, vendor, replicas } = troubled(t, fault, 2000, 62_000);
    const latency = () => 1 + 4 * Math.random();
    const fleet = replicas(size, { concurrency: 32 }, { latency });
    const outcomes = await clock.run(Promise.all(fleet.map((one) => settle(one, 4800 / size))));
    assert.deepEqual(tally(outcomes.flat()), { fulfilled: 4800 });
    const tests = between(vendor, 7000, 62_000);
    assert.ok(tests.length <= alone + 2, `${tests.length} tests, ${alone} alone`);
    assert.ok(tests.every((it, at) => at === 0 || it.startedAt >= tests[at - 1].endedAt));

    const resumed = fleet.flatMap((one) => one.starts().find((at) => at >= 62_000) ?? []);
    const [first, last] = [Math.min(...resumed), Math.max(...resumed)];
    assert.ok(first < 71_000 && last - first < 2500, `${resumed}`);
  });
}

test("503s in a fleet that shares a pace are an outage too", async (t) => {
  const options = { limits: [{ requests: 40 }] };
  const { clock, vendor, replicas } = troubled(t, 503, 10_000, 70_000, options);
  const fleet = replicas(8, { concurrency: 32 });
  const work = Promise.all(fleet.map((one) => settle(one, 150)));
  await clock.advance(40_000);
  assert.ok(fleet.every(({ events }) => events.some(({ type }) => type === "outage")));
  assert.deepEqual(tally((await clock.run(work)).flat()), { fulfilled: 1200 });
  assert.ok(
    between(vendor, 40_000, 70_000).length <= 9 && clock.elapsed < 105_000,
    `${clock.elapsed}`,
  );
});

test("requests are held as tasks are, and only in the scope that is down", async (t) => {
  const alone = await testsAlone(t, 502, 0, 10_000, 30_000);
  const isDown = ({ url, startedAt }) => url.includes("down.") && startedAt < 30_000;
  const { clock, vendor, replicas } = simulate(t, {
    faults: (it) => (isDown(it) ? 502 : undefined),
  });
  const get = ({ limiter }, host) =>
    mapSettled(range(50), limiter, async (item, _, call) => {
      await (await call.fetch(`http://${host}.test/${item}`)).text();
    });
  const [first, second, third] = replicas(3, { concurrency: 8 });
  const work = [get(first, "down")];
  await clock.advance(10_000);
  work.push(get(second, "down"));
  assert.deepEqual(tally(await clock.run(get(third, "up"), { within: 3000 })), { fulfilled: 50 });
  assert.deepEqual(tally((await clock.run(Promise.all(work))).flat()), { fulfilled: 100 });
  const tests = between(vendor, 10_000, 30_000).filter(isDown);
  assert.ok(tests.length <= alone + 2, `${tests.length} tests, ${alone} alone`);
});

test("a replica that starts during an outage sends no burst, and says why it waits", async (t) => {
  const { clock, replicas } = troubled(t, 502, 0, 40_000);
  const [first] = replicas(1, { concurrency: 16 });
  const work = [settle(first, 100)];
  await clock.advance(20_000);
  const [late] = replicas(1, { concurrency: 16 });
  work.push(settle(late, 100));
  await clock.advance(50);
  assert.deepEqual([late.starts(), late.limiter.stats().limitedBy], [[], "outage"]);
  assert.ok(late.events.some(({ type }) => type === "outage"));
  assert.deepEqual(tally((await clock.run(Promise.all(work))).flat()), { fulfilled: 200 });
});

test("the others go on testing when the replica that found the outage dies", async (t) => {
  const { clock, replicas } = troubled(t, 502, 0, 30_000);
  const [first, second] = replicas(2, { concurrency: 8 });
  void settle(first, 100);
  await clock.advance(10_000);
  const work = settle(second, 100);
  first.line.state = "silent";
  assert.deepEqual(tally(await clock.run(work)), { fulfilled: 100 });
  assert.ok(clock.elapsed < 40_000, `${clock.elapsed}`);
});

test("a replica whose own network is broken neither holds nor stops the others", async (t) => {
  const faults = ({ path }) => (path.includes("/r0-") ? "reset" : undefined);
  const { clock, replicas } = simulate(t, { faults });
  const [broken, ...healthy] = replicas(3, { concurrency: 9, maxWait: 10_000 });
  const doomed = settle(broken, 100);
  const outcomes = await clock.run(Promise.all(healthy.map((one) => settle(one, 1500))));
  assert.deepEqual(tally(outcomes.flat()), { fulfilled: 3000 });
  // It is 16.7 s of work for nine slots.
  assert.ok(clock.elapsed < 21_000, `${clock.elapsed}`);
  assert.ok(tally(await clock.run(doomed)).UNAVAILABLE > 0);
});

test("UNAVAILABLE stops every replica, and one call finds out that it is over", async (t) => {
  const { clock, vendor, replicas } = simulate(t, { faults: () => 502 });
  const [first, second] = replicas(2, { concurrency: 8, maxWait: 20_000 });
  await clock.run(settle(first, 100));
  await clock.advance(10);
  await assert.rejects(clock.run(second.batch(20), { within: 100 }), { code: "UNAVAILABLE" });
  assert.deepEqual(second.starts(), []);
  vendor.configure({ faults: [] });
  await clock.advance(6000);
  assert.equal((await clock.run(second.batch(20))).length, 20);
  const [check, next] = second.starts();
  assert.ok(next >= check + 50, `${second.starts()}`);
});

for (const lane of ["tasks", "requests"]) {
  for (const delay of [0, 1000, 2500, 4000]) {
    test(`a bad key holds no ${lane} of a replica that starts ${delay} ms later`, async (t) => {
      const faults = ({ path }) => (path.includes("/r0-") ? 401 : undefined);
      const { clock, vendor, replicas } = simulate(t, { faults });
      const [bad, good] = replicas(2, { concurrency: 8 }).map((one, at) => {
        const call = (item, { fetch }) => fetch(`${vendor.url}/r${at}-${item}`);
        return lane === "tasks" ? one : { ...one, call };
      });
      const doomed = settle(bad, 1000);
      await clock.advance(delay);
      // It is 2.5 s of work for half the slots.
      const outcomes = await clock.run(settle(good, 200), { within: 3000 });
      assert.ok(outcomes.every(({ ok }) => ok));
      assert.equal((await clock.run(doomed)).at(-1).reason.cause.code, "UNAUTHORIZED");
    });
  }
}

test("replicas that all have a bad key each stop within 5 s", async (t) => {
  const { clock, replicas } = simulate(t, { faults: () => 401 });
  const work = replicas(4, { concurrency: 8 }).map((one) => settle(one, 1000));
  for (const outcomes of await clock.run(Promise.all(work), { within: 5000 })) {
    assert.equal(outcomes.at(-1).reason.cause.code, "UNAUTHORIZED");
  }
});

test("a replica that gives up on an outage does not stop one with a longer maxWait", async (t) => {
  const { clock, replica } = troubled(t, 502, 0, 30_000);
  const fleet = [5000, 60_000].map((maxWait) => replica({ concurrency: 8, maxWait }));
  const [hasty, patient] = await clock.run(Promise.all(fleet.map((one) => settle(one, 100))));
  assert.ok(tally(hasty).UNAVAILABLE > 0);
  assert.deepEqual(tally(patient), { fulfilled: 100 });
});

test("an outage that a replica has only heard of is forgotten with the news", async (t) => {
  const { clock, replicas } = troubled(t, 502, 0, 8000);
  const [first, second] = replicas(2, { concurrency: 8 });
  const work = settle(first, 100);
  await clock.advance(5000);
  await clock.run(second.batch(1, { scope: "other" }).catch(() => {}));
  await clock.run(work);
  await clock.advance(20_000);
  await clock.run(second.batch(8), { within: 70 });
  assert.equal(clock.pendingTimers, 1, "only the farewell is on its way");
});
