import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit } from "paceline";
import { busiestWindow, range, simulate, sleep } from "./simulation.mjs";

const everyBatch = (fleet, ...args) => Promise.all(fleet.map((one) => one.batch(...args)));

for (const [size, concurrency] of [
  [2, 8],
  [5, 8],
  [8, 8],
  [3, 64],
  [20, 4],
]) {
  test(`${size} replicas fill a cap of ${concurrency}, and never pass it`, async (t) => {
    const { clock, vendor, replicas } = simulate(t);
    const each = Math.ceil((concurrency * 160) / size);
    await clock.run(everyBatch(replicas(size, { concurrency }), each));
    assert.equal(vendor.peak, concurrency);
    const ideal = (size * each * 50) / concurrency;
    assert.ok(clock.elapsed < ideal / 0.9, `${clock.elapsed} ms, where ${ideal} is ideal`);
  });
}

test("a replica that joins a busy one has half the cap within 400 ms", async (t) => {
  const { clock, replicas } = simulate(t);
  const [first, second] = replicas(2, { concurrency: 8 });
  const work = [first.batch(400)];
  await clock.advance(500);
  work.push(second.batch(100));
  await clock.advance(400);
  assert.deepEqual([first.limiter.stats().running, second.limiter.stats().running], [4, 4]);
  assert.equal(second.limiter.stats().limitedBy, "store");
  await clock.run(Promise.all(work));
});

test("8 replicas that start together all have a slot within 400 ms", async (t) => {
  const { clock, replicas } = simulate(t);
  const fleet = replicas(8, { concurrency: 8 }, { latency: () => 1 + 4 * Math.random() });
  await clock.run(everyBatch(fleet, 60));
  const firsts = fleet.map((one) => one.starts()[0]);
  assert.ok(Math.max(...firsts) < 400, `${firsts}`);
});

test("12 replicas take turns at 2 slots, and none waits 5 s", async (t) => {
  const { clock, replicas } = simulate(t);
  const fleet = replicas(12, { concurrency: 2 });
  await clock.run(everyBatch(fleet, 60));
  for (const one of fleet) {
    const gaps = one.starts().map((at, index, all) => at - (all[index - 1] ?? 0));
    assert.ok(Math.max(...gaps) < 5000, `${Math.max(...gaps)} ms`);
  }
});

test("a replica with one slow call leaves the rest of the cap to the others", async (t) => {
  const { clock, vendor, replicas } = simulate(t);
  const [slow, busy] = replicas(2, { concurrency: 8 });
  const work = mapLimit(range(8), slow.limiter, (item) => sleep(item === 0 ? 30_000 : 10));
  await clock.advance(100);
  await clock.run(busy.batch(3000));
  assert.equal(vendor.peak, 7);
  await clock.run(work);
});

test("the last call's end hands everything back, and leaves no timer", async (t) => {
  const { clock, store, replica } = simulate(t);
  await clock.run(replica({ concurrency: 8 }).batch(100));
  await clock.advance(5);
  assert.deepEqual([...store.storage.keys()], ["format"]);
  assert.equal(clock.pendingTimers, 0);
});

test("a limiter asks nothing of its store before its first call", async (t) => {
  const { clock, store, replica } = simulate(t);
  const { limiter } = replica({ concurrency: 8 });
  limiter.configure({ concurrency: 4 });
  limiter.stats();
  await clock.advance(1000);
  assert.deepEqual([store.exchanges, clock.delays], [0, []]);
});

test("500 calls made one after another share under 50 round trips", async (t) => {
  const { clock, store, replica } = simulate(t, { latency: 5 });
  const { limiter, call } = replica({ concurrency: 8 });
  const loop = async () => {
    for (const item of range(500)) await limiter.run((attempt) => call(item, attempt));
  };
  await clock.run(loop());
  assert.ok(store.exchanges < 50, `${store.exchanges}`);
  await clock.advance(250);
  assert.deepEqual([[...store.storage.keys()], clock.pendingTimers], [["format"], 0]);
});

test("a store 150 ms away costs a busy replica under a tenth of its throughput", async (t) => {
  const { clock, replica } = simulate(t);
  await clock.run(replica({ concurrency: 4 }, { latency: () => 75 }).batch(800));
  assert.ok(clock.elapsed < 10_000 / 0.9, `${clock.elapsed}`);
});

test("limiter options given to a batch can name a store", async (t) => {
  const { clock, vendor, store } = simulate(t);
  const limit = { concurrency: 3, store: store.connect().store };
  await clock.run(Promise.all(range(4).map(() => mapLimit(range(20), limit, vendor.call))));
  assert.equal(vendor.peak, 3);
});

test("tasks and their requests are each held to the cap, and do not deadlock", async (t) => {
  const { clock, vendor, replicas } = simulate(t);
  let [running, peak] = [0, 0];
  const task = async (item, _, call) => {
    peak = Math.max(peak, ++running);
    await Promise.all(range(3).map(async () => (await call.fetch(`${vendor.url}/${item}`)).text()));
    running--;
  };
  const fleet = replicas(6, { concurrency: 4 });
  await clock.run(Promise.all(fleet.map(({ limiter }) => mapLimit(range(20), limiter, task))));
  assert.deepEqual([peak, vendor.peak, vendor.count(200)], [4, 4, 360]);
});

test("nested batches on three replicas share one slot", async (t) => {
  const { clock, vendor, replicas } = simulate(t);
  const outer = (_item, _index, call) => mapLimit(range(5), call, (item) => vendor.call(item));
  const fleet = replicas(3, { concurrency: 1 });
  await clock.run(Promise.all(fleet.map(({ limiter }) => mapLimit(range(4), limiter, outer))));
  assert.deepEqual([vendor.peak, vendor.count(200)], [1, 60]);
});

test("a call that has timed out keeps its slot from the fleet until it settles", async (t) => {
  const { clock, replicas } = simulate(t);
  const [stuck, next] = replicas(2, { concurrency: 1 });
  const late = stuck.limiter.run(() => sleep(20_000), { timeout: 3000 });
  await assert.rejects(clock.run(late), { code: "TIMEOUT" });
  await clock.run(next.batch(1));
  assert.ok(next.starts()[0] >= 20_000 && next.starts()[0] < 20_200, `${next.starts()}`);
});

test("a call that never settles holds up the fleet for ten more deadlines", async (t) => {
  const { clock, replicas } = simulate(t);
  const [stuck, next] = replicas(2, { concurrency: 1 });
  const never = stuck.limiter.run(() => new Promise(() => {}), { timeout: 1000 });
  await assert.rejects(clock.run(never), { code: "TIMEOUT" });
  await clock.run(next.batch(1));
  assert.ok(next.starts()[0] >= 11_000 && next.starts()[0] < 12_500, `${next.starts()}`);
});

for (const [option, limit, span, size] of [
  ["requestsPerSecond", 50, 1000, 4],
  ["requestsPerSecond", 3, 1000, 6],
  ["requestsPerMinute", 20, 60_000, 4],
]) {
  test(`${option}: ${limit} holds over every window for ${size} replicas`, async (t) => {
    const { clock, vendor, replicas } = simulate(t);
    const fleet = replicas(size, { concurrency: 16, [option]: limit });
    await clock.run(everyBatch(fleet, (limit * 12) / size));
    const charges = vendor.requests.map(({ startedAt }) => [startedAt, 1]);
    assert.equal(busiestWindow(charges, span), limit);
    assert.ok(clock.elapsed < (12 * span) / 0.85, `${clock.elapsed}`);
  });
}

test("a replica that joins late gets half of a rate", async (t) => {
  const { clock, replicas } = simulate(t);
  const [first, second] = replicas(2, { concurrency: 16, requestsPerSecond: 40 });
  const work = [first.batch(400)];
  await clock.advance(2000);
  work.push(second.batch(200));
  await clock.run(Promise.all(work));
  const served = second.starts().filter((at) => at >= 4000 && at < 8000).length;
  assert.ok(served >= 72 && served <= 88, `${served}`);
});

test("a replica that has finished still counts against the minute", async (t) => {
  const { clock, replicas } = simulate(t);
  const [first, second] = replicas(2, { concurrency: 8, requestsPerMinute: 10 });
  await clock.run(first.batch(7));
  await clock.run(second.batch(4));
  assert.ok(second.starts()[2] < 1000 && second.starts()[3] > 60_000, `${second.starts()}`);
});

test("a call that needs most of the tokens is not starved by other replicas", async (t) => {
  const { clock, replicas } = simulate(t);
  const [large, ...small] = replicas(4, { concurrency: 8, tokensPerMinute: 10_000 });
  const work = [everyBatch(small, 60, { cost: 250 })];
  await clock.advance(5000);
  work.push(large.batch(1, { cost: 9000 }));
  await clock.run(Promise.all(work));
  // The others were waiting first, so the next minute is theirs.
  assert.ok(large.starts()[0] < 125_000, `${large.starts()}`);
  const charges = small.flatMap((one) => one.starts().map((at) => [at, 250]));
  assert.ok(busiestWindow([...charges, [large.starts()[0], 9000]], 60_000) <= 10_000);
});

test("tokens that were reserved and not used go back to the fleet", async (t) => {
  const { clock, replicas } = simulate(t);
  const [first, second] = replicas(2, { concurrency: 8, tokensPerMinute: 1000 });
  await clock.run(first.limiter.run((call) => call.reportUsage(100), { cost: 900 }));
  await clock.run(second.batch(1, { cost: 900 }), { within: 1000 });
});

test("a 429 on one replica pauses busy and idle ones within 250 ms", async (t) => {
  const faults = (request) => (request.index === 100 ? { status: 429, waitMs: 3000 } : undefined);
  const { clock, vendor, replicas } = simulate(t, { faults, dialect: "retry-after-ms" });
  const [idle, ...busy] = replicas(5, { concurrency: 8 });
  const work = [everyBatch(busy, 100, { idempotent: true })];
  await clock.advance(2000);
  work.push(idle.batch(1));
  await clock.run(Promise.all(work));
  const refusedAt = vendor.requests[100].endedAt;
  const during = ({ startedAt }) => startedAt > refusedAt + 250 && startedAt < refusedAt + 3000;
  assert.deepEqual(vendor.requests.filter(during), []);
  for (const { events } of [idle, ...busy]) assert.ok(events.some(({ type }) => type === "pause"));
});

test("a pause holds only its own scope, whose name the store never sees", async (t) => {
  const { clock, store, replicas } = simulate(t, { faults: [{ status: 429, waitMs: 5000 }] });
  const heard = [];
  store.onRequest = (body) => heard.push(body);
  const [refused, same, other] = replicas(3, { concurrency: 8 });
  await assert.rejects(clock.run(refused.batch(1, { scope: "sk-secret" })), { status: 429 });
  await clock.advance(10);
  await clock.run(Promise.all([same.batch(1, { scope: "sk-secret" }), other.batch(1)]));
  assert.ok(other.starts()[0] < 100 && same.starts()[0] >= 5000);
  assert.doesNotMatch(heard.join(), /secret/);
});

test("a spent quota stops every replica, and they recover once it is topped up", async (t) => {
  const { clock, vendor, replicas } = simulate(t, { quota: 0, dialect: "openai" });
  const [first, second] = replicas(2, { concurrency: 8 });
  await assert.rejects(clock.run(first.batch(1)));
  await clock.advance(10);
  await assert.rejects(clock.run(second.batch(20)), { code: "QUOTA" });
  assert.equal(vendor.count(), 1);
  vendor.configure({ quota: 100 });
  await clock.advance(6000);
  assert.equal((await clock.run(second.batch(20))).length, 20);
});

test("a pause longer than a replica's maxWait fails its calls at once", async (t) => {
  const { clock, replicas } = simulate(t, { faults: [{ status: 429, waitMs: 3_600_000 }] });
  const [first, second] = replicas(2, { concurrency: 8 });
  await assert.rejects(clock.run(first.batch(1)));
  await clock.advance(10);
  await assert.rejects(clock.run(second.batch(1), { within: 100 }), { code: "WAIT_TOO_LONG" });
});

test("replicas with different limits are each warned once, and keep to the lowest", async (t) => {
  const { clock, vendor, replica } = simulate(t);
  const strict = replica({ concurrency: 3, requestsPerSecond: 40 });
  const loose = replica({ concurrency: 20 });
  await clock.run(everyBatch([strict, loose], 100));
  const charges = vendor.requests.map(({ startedAt }) => [startedAt, 1]);
  assert.deepEqual([vendor.peak, busiestWindow(charges, 1000)], [3, 40]);
  assert.deepEqual([strict.warnings(), loose.warnings()], [["STORE_MISMATCH"], ["STORE_MISMATCH"]]);
});

test("a cap that every replica raises takes effect within a second", async (t) => {
  const { clock, vendor, replicas } = simulate(t);
  const fleet = replicas(3, { concurrency: 3 });
  const work = everyBatch(fleet, 200);
  await clock.advance(1000);
  for (const { limiter } of fleet) limiter.configure({ concurrency: 12 });
  await clock.advance(1000);
  await clock.run(work);
  assert.equal(vendor.peak, 12);
  assert.ok(clock.elapsed < 4500, `${clock.elapsed}`);
});

test("a replica that is paused by hand gives up its slots", async (t) => {
  const { clock, replicas } = simulate(t);
  const [paused, other] = replicas(2, { concurrency: 8 });
  const work = [paused.batch(100)];
  await clock.advance(100);
  paused.limiter.pause();
  work.push(other.batch(200));
  await clock.advance(600);
  assert.equal(other.limiter.stats().running, 8);
  paused.limiter.resume();
  await clock.run(Promise.all(work));
});

test("a bad store is a TypeError, and so is changing it", (t) => {
  const { store, replica } = simulate(t);
  assert.throws(() => createLimiter({ concurrency: 1, store: {} }), /^TypeError: store must be/);
  assert.throws(() => store.connect({ name: "" }), /^TypeError: name must be/);
  assert.throws(() => store.connect({ lease: 10 }), /^TypeError: lease must be/);
  assert.throws(() => store.connect({ prefix: "a" }), /^TypeError: unknown option "prefix"/);
  const { limiter } = replica({ concurrency: 1 });
  assert.throws(() => limiter.configure({ store: undefined }), /store cannot be changed/);
});
