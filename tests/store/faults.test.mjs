import assert from "node:assert/strict";
import { test } from "node:test";
import { mapLimit, mapSettled } from "paceline";
import { busiestWindow, range, simulate, sleep } from "./simulation.mjs";

test("the slots of a replica that falls silent are in use again within 10 s", async (t) => {
  const { clock, replicas } = simulate(t);
  const [dead, heir] = replicas(2, { concurrency: 4 });
  void mapLimit(range(4), dead.limiter, () => new Promise(() => {}));
  await clock.advance(3000);
  dead.line.state = "silent";
  await clock.run(heir.batch(4));
  assert.ok(heir.starts()[0] > 9000 && heir.starts()[3] < 13_000, `${heir.starts()}`);
});

test("a call that takes five minutes keeps its slot", async (t) => {
  const { clock, replicas } = simulate(t);
  const [slow, next] = replicas(2, { concurrency: 1 });
  await clock.run(Promise.all([slow.limiter.run(() => sleep(300_000)), next.batch(1)]));
  assert.ok(next.starts()[0] >= 300_000);
});

for (const state of ["down", "silent"]) {
  test(`with the store ${state}, calls go on for at most 2 s, wait, and then resume`, async (t) => {
    const { clock, vendor, store, replicas } = simulate(t);
    const fleet = replicas(2, { concurrency: 4 });
    const work = Promise.all(fleet.map((one) => one.batch(300)));
    await clock.advance(1000);
    store.state = state;
    await clock.advance(20_000);
    const last = vendor.requests.at(-1).startedAt;
    assert.ok(last > 2500 && last <= 3000, `${last}`);
    store.state = "up";
    await clock.run(work);
    assert.deepEqual([vendor.peak, vendor.count(200)], [4, 600]);
    for (const one of fleet) assert.deepEqual(one.warnings(), ["STORE_UNAVAILABLE"]);
  });

  test(`with the store ${state}, a batch fails after maxWait, and the next one works`, async (t) => {
    const { clock, vendor, store, replica } = simulate(t);
    const { limiter, batch } = replica({ concurrency: 4, maxWait: 10_000 });
    store.state = state;
    const outcomes = await clock.run(mapSettled(range(50), limiter, vendor.call));
    assert.ok(clock.elapsed >= 10_000 && clock.elapsed <= 12_000, `${clock.elapsed}`);
    assert.ok(outcomes.every(({ reason }) => reason.cause.code === "STORE_UNAVAILABLE"));
    const { cause } = outcomes[0].reason.cause;
    assert.equal(cause?.message, state === "down" ? "connection refused" : undefined);
    assert.deepEqual([vendor.count(), clock.pendingTimers], [0, state === "down" ? 0 : 1]);
    store.state = "up";
    await clock.run(batch(8), { within: 1000 });
  });
}

test("a store that loses its state gives nothing away that slow calls still hold", async (t) => {
  const { clock, vendor, store, replicas } = simulate(t, {
    latency: (request) => (request.path.includes("r0") ? 20_000 : 50),
  });
  const [slow, quick] = replicas(2, { concurrency: 4 });
  const work = Promise.all([slow.batch(3), quick.batch(500)]);
  await clock.advance(1500);
  store.wipe();
  await clock.run(work);
  assert.equal(vendor.peak, 4);
});

test("after an outage longer than the lease, the first one back waits for the rest", async (t) => {
  const { clock, vendor, store, replicas } = simulate(t, {
    latency: (request) => (request.path.includes("r0") ? 60_000 : 50),
  });
  const [slow, quick] = replicas(2, { concurrency: 4 });
  const work = Promise.all([slow.batch(3), quick.batch(500)]);
  await clock.advance(1000);
  store.state = slow.line.state = "down";
  await clock.advance(20_000);
  store.state = "up";
  await clock.advance(5200);
  slow.line.state = "up";
  await clock.run(work);
  assert.equal(vendor.peak, 4);
});

test("an evicted object still knows its leases, rates and pauses", async (t) => {
  const faults = [undefined, { status: 429, waitMs: 9000 }];
  const { clock, store, replicas } = simulate(t, { faults });
  const [holder, refused, late] = replicas(3, { concurrency: 2, requestsPerMinute: 4 });
  const held = holder.limiter.run(() => sleep(30_000));
  await assert.rejects(clock.run(refused.batch(2)));
  await clock.advance(10);
  store.evict();
  await clock.run(Promise.all([held, late.batch(2)]));
  assert.ok(late.starts()[0] > 9000 && late.starts()[1] > 60_000, `${late.starts()}`);
});

test("the object's alarm leaves nothing in storage once every lease has expired", async (t) => {
  const { clock, store, replica } = simulate(t, { faults: [{ status: 429, waitMs: 15_000 }] });
  const dead = replica({ concurrency: 2, requestsPerMinute: 100 });
  void dead.limiter.run(() => new Promise(() => {}));
  await assert.rejects(clock.run(dead.batch(1)));
  await clock.advance(10);
  dead.line.state = "silent";
  assert.equal(store.storage.size, 3);
  while (store.alarmAt) {
    await clock.advance(store.alarmAt - Date.now());
    store.evict();
    await store.ringAlarm();
  }
  assert.equal(store.storage.size, 0);
  assert.ok(clock.elapsed < 80_000);
});

test("a request that arrives after its replica has left takes no slots", async (t) => {
  const { clock, store, replica } = simulate(t, { latency: 150 });
  // The second request, a renewal, is still on its way when the call ends.
  const delays = [1, 1, 300];
  await clock.run(replica({ concurrency: 1 }, { latency: () => delays.shift() ?? 1 }).batch(1));
  await clock.advance(500);
  assert.deepEqual([store.exchanges, [...store.storage.keys()]], [3, ["format"]]);
});

test("an invocation that has spent its subrequests keeps its work, and ends with its lease", async (t) => {
  const { clock, store, replica } = simulate(t);
  let spentAt;
  store.onRequest = () => {
    if (store.exchanges <= 1000) return;
    spentAt ??= clock.elapsed;
    throw new Error("Too many API requests by single worker invocation.");
  };
  const { limiter, call } = replica({ concurrency: 1 });
  const worker = (item, _index, attempt) => call(item, attempt);
  const outcomes = await clock.run(mapSettled(range(5000), limiter, worker));
  assert.ok(clock.elapsed - spentAt <= 2200, `${clock.elapsed - spentAt} ms`);
  assert.ok(outcomes[1000].ok);
  assert.match(outcomes.at(-1).reason.cause.cause.message, /limits\.subrequests/);
});

test("a refusal that one invocation meets fails nothing while another renews the lease", async (t) => {
  const { clock, store, replica } = simulate(t);
  store.onRequest = () => {
    if (store.exchanges % 3 === 0) throw new Error("Too many subrequests.");
  };
  const values = await clock.run(replica({ concurrency: 1 }).batch(200));
  assert.equal(values.length, 200);
});

test("a refusal as an invocation ends is not held against the next", async (t) => {
  const { clock, store, replica } = simulate(t);
  const { limiter } = replica({ concurrency: 1 });
  const spend = () => (store.onRequest = () => assert.fail("Too many subrequests."));
  await clock.run(limiter.run(spend));
  await clock.advance(20_000);
  store.onRequest = undefined;
  assert.equal(await clock.run(limiter.run(() => "served")), "served");
});

test("state of another format is left alone, and named in the error", async (t) => {
  const { clock, store, replica } = simulate(t);
  store.storage.set("format", 2);
  const failure = await clock.run(
    replica({ concurrency: 1, maxWait: 1000 })
      .batch(1)
      .catch((e) => e),
  );
  assert.match(failure.cause.message, /stored state has format 2/);
  assert.deepEqual([...store.storage], [["format", 2]]);
});

for (const seed of range(Number(process.env.PACELINE_SEEDS ?? 8))) {
  test(`limits hold and all work ends on a slow, lossy network (seed ${seed})`, async (t) => {
    const pick = (most) => 1 + Math.floor(Math.random() * most);
    const { clock, vendor, store, replica } = simulate(t, { latency: () => pick(400) }, seed + 1);
    const limits = {
      concurrency: pick(12),
      requestsPerSecond: 4 + pick(40),
      tokensPerMinute: 60_000,
    };
    const latency = () => (Math.random() < 0.02 ? pick(3000) : pick(30));
    const fleet = range(1 + pick(7)).map(() => ({
      ...replica(limits, { latency }),
      cost: pick(900),
    }));
    let isOver = false;
    const disturb = async (target, states) => {
      while (!isOver) {
        await sleep(pick(20_000));
        target.state = states[pick(states.length) - 1];
        await sleep(pick(12_000));
        target.state = "up";
        store.evict();
      }
    };
    for (const target of [store, fleet[0].line]) void disturb(target, ["down", "silent"]);
    const work = async ({ batch, cost }) => {
      for (const _ of range(4)) await sleep(pick(3000)).then(() => batch(pick(20), { cost }));
    };
    await clock.run(Promise.all(fleet.map(work)), { within: 1_200_000 });
    isOver = true;

    const charges = (amount) => fleet.flatMap((one) => one.starts().map((at) => [at, amount(one)]));
    assert.ok(vendor.peak <= limits.concurrency);
    assert.ok(
      busiestWindow(
        charges(() => 1),
        1000,
      ) <= limits.requestsPerSecond,
    );
    assert.ok(
      busiestWindow(
        charges((one) => one.cost),
        60_000,
      ) <= limits.tokensPerMinute,
    );
  });
}
