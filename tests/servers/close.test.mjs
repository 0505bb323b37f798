import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { mockVendor } from "paceline/testing";
import { hosts, urlOf } from "../support/hosts.mjs";
import {
  assertWithin,
  failure,
  never,
  range,
  scenario,
  sleep,
  tally,
} from "../support/scenario.mjs";
import { SimulatedStore } from "../support/simulated-store.mjs";

const work = (ms) => (call) => sleep(ms, call.signal);
const worker = (ms) => (_item, _index, call) => sleep(ms, call.signal);
const slotLeases = (store) =>
  [...store.storage.values()].flatMap((it) => it.leases ?? []).filter(({ pool }) => pool % 4 === 0);

scenario("new tasks, requests and batches get CLOSED, during the close and after", async () => {
  const provider = hosts();
  const limiter = createLimiter({ concurrency: 2, fetch: provider.fetch });
  const admitted = limiter.run(work(100));
  const closed = limiter.close();
  for (const _ of range(2)) {
    const errors = [
      limiter.run(assert.fail),
      limiter.fetch(urlOf("a")),
      mapLimit(range(9), limiter, assert.fail),
      mapSettled(range(9).values(), limiter, assert.fail),
    ].map(failure);
    for (const error of await Promise.all(errors)) assert.equal(error.code, "CLOSED");
    const outcomes = await mapSettled(range(9), limiter, assert.fail);
    assert.deepEqual([tally(outcomes), outcomes[8].reason.cause.code], [{ SKIPPED: 9 }, "CLOSED"]);
    await Promise.all([closed, admitted]);
  }
  assert.equal(provider.sends.length, 0);
});

scenario("queued calls, started batches and all their children finish first", async (clock) => {
  const provider = hosts();
  const limiter = createLimiter({ concurrency: 2, fetch: provider.fetch });
  const agent = async () => {
    await limiter.fetch(urlOf("a"));
    await mapLimit(range(3), limiter, () => limiter.run(() => limiter.fetch(urlOf("a"))));
  };
  async function* slowSource() {
    for (const item of range(3)) yield await sleep(2000).then(() => item);
  }
  const all = [mapLimit(range(6), limiter, agent), mapLimit(slowSource(), limiter, agent)];
  all.push(limiter.run(agent));
  await limiter.close({ timeout: 60_000 });
  assert.equal(provider.sends.length, 10 * 4);
  assert.ok(provider.sends.every(({ endedAt }) => endedAt <= performance.now()));
  assertWithin(clock.elapsed, 6000, 6500);
  assert.equal(clock.pendingTimers, 0);
  await Promise.all(all);
});

scenario("at the timeout the rest is aborted, and what had finished is kept", async (clock) => {
  const limiter = createLimiter({ concurrency: 3 });
  let signal;
  const ignoreSignal = (call) => {
    signal = call.signal;
    return never();
  };
  const deaf = failure(limiter.run(ignoreSignal));
  const outcomes = mapSettled(range(10), limiter, worker(100));
  const queued = failure(limiter.run(assert.fail, { priority: -1 }));
  await limiter.close({ timeout: 250 });
  assert.deepEqual([clock.elapsed, clock.pendingTimers, limiter.stats().running], [250, 0, 0]);
  assert.deepEqual(tally(await outcomes), { fulfilled: 4, CLOSED: 2, SKIPPED: 4 });
  for (const error of [await deaf, await queued, signal.reason]) assert.equal(error.code, "CLOSED");
});

scenario("a body that is arriving is waited for, and cut at the timeout", async (clock) => {
  const vendor = mockVendor({ faults: ["stall"] });
  const limiter = createLimiter({ concurrency: 1, fetch: vendor.fetch });
  const text = failure((await limiter.fetch(vendor.url)).text());
  await limiter.close({ timeout: 1000 });
  assert.deepEqual([(await text).code, clock.elapsed], ["CLOSED", 1010]);
});

scenario("a stream that nobody reads on holds it only until the timeout", async (clock) => {
  const limiter = createLimiter({ concurrency: 2 });
  await mapStream(range(100), limiter, worker(10)).next();
  await limiter.close({ timeout: 1000 });
  assert.equal(clock.elapsed, 1010);
});

scenario("it does not wait for work that was given up on", async (clock) => {
  const limiter = createLimiter({ concurrency: 1 });
  await failure(limiter.run(never, { timeout: 100 }));
  await limiter.close();
  assert.equal(clock.elapsed, 100);
});

scenario("a second close can bring the timeout forward, and both resolve", async (clock) => {
  const limiter = createLimiter({ concurrency: 1 });
  const error = failure(limiter.run(work(5000)));
  const first = limiter.close({ timeout: 4000 });
  await sleep(100);
  await Promise.all([first, limiter.close({ timeout: 0 })]);
  await limiter.close({ timeout: 1000 });
  assertWithin(clock.elapsed, 100, 101);
  assert.equal((await error).code, "CLOSED");
});

scenario("disposal closes it, even if it was never used", async () => {
  const limiter = createLimiter({ concurrency: 1 });
  await limiter[Symbol.asyncDispose]();
  assert.equal((await failure(limiter.run(assert.fail))).code, "CLOSED");
});

scenario("a bad timeout is refused, and closes nothing", async () => {
  const { close, run } = createLimiter({ concurrency: 1 });
  for (const options of [{ timeout: -1 }, { timeout: "1" }, { timout: 1 }, 1000]) {
    assert.ok((await failure(close(options))) instanceof TypeError);
  }
  assert.equal(await run(() => 1), 1);
});

for (const [name, use] of Object.entries({
  "calls in a loop": async ({ run }) => {
    for (const _ of range(10)) await run(work(1));
  },
  "work that never ends": ({ run }) => void failure(run(never)),
})) {
  scenario(`after ${name}, the store has its leases back and no timer is left`, async (clock) => {
    const store = new SimulatedStore();
    const limiter = createLimiter({ concurrency: 4, store: store.connect().store });
    await use(limiter);
    await sleep(10);
    assert.notDeepEqual(slotLeases(store), []);
    await limiter.close({ timeout: 50 });
    assert.deepEqual([slotLeases(store), clock.pendingTimers], [[], 0]);
  });
}

scenario("a store that is silent delays it by a second at most", async (clock) => {
  const store = new SimulatedStore();
  const limiter = createLimiter({ concurrency: 4, store: store.connect().store });
  const task = limiter.run(work(100));
  await sleep(50);
  store.state = "silent";
  await Promise.all([task, limiter.close()]);
  assertWithin(clock.elapsed, 100, 1110);
  assert.equal(clock.pendingTimers, 0);
});

scenario(
  "a batch's source and checkpoint go on using the limiter, and nothing else does",
  async () => {
    const limiter = createLimiter({ concurrency: 2, fetch: hosts().fetch });
    const get = () => limiter.fetch(urlOf("a")).then(() => {});
    let afterwards;
    async function* pages() {
      afterwards = failure(sleep(60_000).then(get));
      for (const _ of range(4)) yield* await get().then(() => range(5));
    }
    const twice = () => get().then(get);
    const checkpoint = { open: () => ({ read: get, write: twice, close() {} }) };
    const options = { checkpoint, job: "job", key: (_item, index) => index };
    const batch = mapSettled(pages(), limiter, () => sleep(100), options);
    await sleep(50);
    const closed = limiter.close();
    assert.equal((await failure(get())).code, "CLOSED");
    assert.equal((await failure(mapLimit(pages(), limiter, String))).code, "CLOSED");
    await closed;
    assert.deepEqual([tally(await batch), (await afterwards).code], [{ fulfilled: 20 }, "CLOSED"]);
  },
);

scenario(
  "a close waits for a Request whose body had yet to be read, and refuses a later one",
  async (clock) => {
    const limiter = createLimiter({ concurrency: 2, fetch: hosts().fetch });
    const init = { method: "POST", body: "{}", headers: { "content-type": "application/json" } };
    const send = () => limiter.fetch(new Request(urlOf("a"), init));
    const [early, closed, late] = [send(), limiter.close(), failure(send())];
    await closed;
    assert.deepEqual(
      [clock.elapsed, (await early).status, (await late).code],
      [100, 200, "CLOSED"],
    );
  },
);
