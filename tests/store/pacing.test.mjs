import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { tally } from "../support/scenario.mjs";
import { range, simulate, sleep } from "./simulation.mjs";

const [CALLS, RATE] = [2400, 40];
/** The kind of note that tells of a call. */
const SENT = 7;
const DIALECTS = ["none", "retry-after", "retry-after-ms"];

/** A provider that allows 40 calls a second, unless `options` say otherwise. */
function provider(t, options) {
  const world = simulate(t, { limits: [{ requests: RATE }], dialect: "none", ...options });
  const { clock, vendor } = world;
  const get = async (fetch, path, init) => (await fetch(`${vendor.url}/${path}`, init)).text();
  return {
    ...world,
    get,
    fleet: (size, limits) => world.replicas(size, { concurrency: 32, ...limits }),
    run: ({ limiter }, length, name = "item") =>
      mapSettled(range(length), limiter, (item, _, call) => get(call.fetch, `${name}/${item}`)),
    served: (name, from, to) =>
      vendor.requests.filter(({ path, status, startedAt }) => {
        return path.startsWith(`/${name}`) && status === 200 && startedAt >= from && startedAt < to;
      }).length,
    /** `least` is a share of the provider's rate, until the last replica has finished. */
    async expect(work, least, { calls = CALLS, ideal = (1000 * calls) / RATE } = {}) {
      await clock.run(Promise.all(work));
      const [speed, refused] = [ideal / clock.elapsed, vendor.count(429)];
      const lost = calls - vendor.count(200);
      const figures = `${speed.toFixed(2)} of the rate, ${refused} refused, ${lost} lost`;
      t.diagnostic(figures);
      assert.ok(speed >= least && refused < 0.06 * calls && lost === 0, figures);
    },
  };
}

function evenly({ fleet, run }, size, limits) {
  return fleet(size, limits).map((one) => run(one, CALLS / size));
}

test("8 replicas reach 0.95 of a published rate, and need no notes", async (t) => {
  const world = provider(t, { dialect: "openai" });
  let notes = 0;
  world.store.onRequest = (body) => (notes += body.includes('"0-0-'));
  await world.expect(evenly(world, 8), 0.95);
  assert.equal(notes, 0);
});

test("8 replicas reach 0.95 of a rate that is set as their ceiling, with none refused", async (t) => {
  const world = provider(t);
  await world.expect(evenly(world, 8, { requestsPerSecond: RATE }), 0.95);
  assert.equal(world.vendor.count(429), 0);
});

for (const dialect of DIALECTS) {
  test(`8 replicas reach 0.95 of an unpublished rate (${dialect})`, async (t) => {
    const world = provider(t, { dialect });
    await world.expect(evenly(world, 8), 0.95);
  });

  test(`under a sliding window, 8 replicas reach 0.9 of the speed of one limiter (${dialect})`, async (t) => {
    const limits = [{ requests: RATE, kind: "sliding" }];
    const alone = provider(t, { dialect, limits });
    const limiter = createLimiter({ concurrency: 32, fetch: alone.vendor.fetch });
    await alone.clock.run(alone.run({ limiter }, CALLS));
    const ideal = alone.clock.elapsed;
    alone.clock.restore();
    const world = provider(t, { dialect, limits });
    await world.expect(evenly(world, 8), 0.9, { ideal });
  });
}

for (const size of [2, 40]) {
  test(`${size} replicas reach 0.9 of an unpublished rate`, async (t) => {
    const world = provider(t);
    await world.expect(evenly(world, size), 0.9);
  });
}

test("8 replicas with one slot each reach 0.9 of it", async (t) => {
  const world = provider(t);
  await world.expect(evenly(world, 8, { concurrency: 8 }), 0.9);
});

test("12 replicas that come and go reach 0.9 of it", async (t) => {
  const { fleet, run, expect } = provider(t, { dialect: "retry-after" });
  const work = fleet(12).map((one, index) => sleep(3000 * index).then(() => run(one, 200)));
  await expect(work, 0.9);
});

// A last attempt does not risk the end of a window, and so may wait for one more.
test("8 replicas fill windows of a minute, and finish at most one window late", async (t) => {
  const limits = [{ requests: 620, per: 60_000, kind: "fixed" }];
  const world = provider(t, { limits, dialect: "retry-after" });
  await world.expect(evenly(world, 8), 0.95, { ideal: 240_000 });
  assert.ok(world.served("item", 0, 205_000) > 0.99 * CALLS);
});

test("one busy replica gets what seven quiet ones leave, and they wait little", async (t) => {
  const { fleet, run, get, expect } = provider(t);
  const [busy, ...quiet] = fleet(8);
  const waits = [];
  const trickle = async ({ limiter }) => {
    for (const item of range(20)) {
      await sleep(4000 * Math.random());
      const start = performance.now();
      await get(limiter.fetch, `quiet/${item}`);
      waits.push(performance.now() - start);
    }
  };
  await expect([run(busy, CALLS - 140), ...quiet.map(trickle)], 0.95);
  const median = waits.sort((a, b) => a - b)[70];
  assert.ok(median < 400, `${median} ms`);
});

test("a replica that joins gets about half the pace, and all of it when the other ends", async (t) => {
  const { clock, fleet, run, served } = provider(t);
  const [first, second] = fleet(2);
  const work = [run(first, 700, "first"), sleep(10_000).then(() => run(second, 1500, "second"))];
  await clock.run(Promise.all(work));
  const [old, joined] = ["first", "second"].map((name) => served(name, 12_000, 20_000));
  const alone = served("second", 30_000, 50_000);
  assert.ok(Math.min(old, joined) > 0.4 * 8 * RATE && alone > 700, `${[old, joined, alone]}`);
  const rates = second.events.flatMap((it) => (it.type === "rate" && it.requestsPerSecond) || []);
  assert.ok(Math.abs(rates[0] - RATE) < 5, `${rates}`);
});

test("the others keep the pace when the replica that found it is cut off", async (t) => {
  const { clock, vendor, fleet, run, served } = provider(t);
  const [first, ...others] = fleet(4);
  void run(first, 2000, "first");
  await clock.advance(5000);
  const work = Promise.all(others.map((one) => run(one, 400, "other")));
  await clock.advance(10_000);
  first.line.state = "silent";
  await clock.run(work);
  assert.equal(served("other", 0, Infinity), 1200);
  assert.ok(served("other", 18_000, 28_000) > 370 && vendor.count(429) < 100);
});

test("a store that is wiped in mid-batch costs no item", async (t) => {
  const world = provider(t);
  void sleep(20_000).then(() => world.store.wipe());
  await world.expect(evenly(world, 4), 0.9);
});

test("8 replicas find a limit of 12 calls in flight that shows as a 502", async (t) => {
  let taken = [];
  const faults = (request) => {
    taken = taken.filter(({ endedAt }) => endedAt === undefined);
    if (taken.length >= 12) return 502;
    taken.push(request);
  };
  const { clock, vendor, fleet, run } = provider(t, { limits: [], faults });
  const outcomes = await clock.run(Promise.all(evenly({ fleet, run }, 8)));
  assert.deepEqual(tally(outcomes.flat()), { fulfilled: CALLS });
  const [speed, failed] = [(50 * CALLS) / 12 / clock.elapsed, vendor.count(502)];
  t.diagnostic(`${speed.toFixed(2)} of the limit, ${failed} failed`);
  assert.ok(speed > 0.6 && failed < 0.1 * CALLS, `${[speed, failed]}`);
});

for (const limit of [{ requests: 10 }, { requests: 20, kind: "sliding" }, { inFlight: 3 }]) {
  test(`a later run starts from the limit that the last found (${JSON.stringify(limit)})`, async (t) => {
    const { clock, vendor, fleet, run } = provider(t, { limits: [limit] });
    const refusals = async (rest) => {
      await clock.advance(rest);
      const before = vendor.count(429);
      await clock.run(run(fleet(1)[0], 200));
      return vendor.count(429) - before;
    };
    const [first, next, late] = [
      await refusals(400),
      await refusals(30_000),
      await refusals(600_000),
    ];
    t.diagnostic(`${[first, next, late]} refused`);
    assert.ok(next < first / 3 && next < late / 3, `${[first, next, late]}`);
  });
}

test("a replica that starts 300 calls in one step tells the others of them all", async (t) => {
  const limits = [{ requests: 400, kind: "sliding" }];
  const { clock, store, vendor, fleet, run } = provider(t, { limits });
  const told = new Set();
  store.onRequest = (body) => {
    const notes = JSON.parse(body).holds.filter(({ scope }) => scope.startsWith("0-0-"));
    const rows = notes.flatMap(({ scope }) => JSON.parse(scope.slice(4)));
    for (const [, , , , , kind, , serial] of rows) if (kind === SENT) told.add(serial);
  };
  const [one] = fleet(1, { concurrency: 300 });
  await clock.run(run(one, 1000));
  await clock.advance(2000);
  const before = vendor.count();
  await clock.run(run(one, 300));
  await clock.advance(10);
  assert.equal([...told].filter((serial) => serial >= before).length, vendor.count() - before);
});

test("each scope has a pace of its own", async (t) => {
  const { clock, replicas } = simulate(t);
  const vendors = [40, 10].map((requests) => mockVendor({ limits: [{ requests }], latency: 50 }));
  const fetch = (url, init) => vendors[new URL(url).hostname.at(-1)].fetch(url, init);
  const run = ({ limiter }, host, length) =>
    mapSettled(range(length), limiter, async (item, _, call) => {
      await (await call.fetch(`http://host${host}/${item}`)).text();
    });
  const fleet = replicas(4, { concurrency: 32, fetch });
  await clock.run(Promise.all(fleet.flatMap((one) => [run(one, 0, 600), run(one, 1, 150)])));
  assert.deepEqual([vendors[0].count(200), vendors[1].count(200)], [2400, 600]);
  assert.ok(clock.elapsed < 60_000 / 0.9, `${clock.elapsed}`);
});

test("tasks that call an SDK share a pace as requests do", async (t) => {
  const { fleet, expect } = provider(t);
  const work = fleet(8).map((one) => one.batch(CALLS / 8, { idempotent: true }));
  await expect(work, 0.95);
});

test("4 replicas that make one call after another reach 0.7 of it", async (t) => {
  const { fleet, get, expect } = provider(t);
  const loop = async ({ limiter }) => {
    for (const item of range(CALLS / 4)) await get(limiter.fetch, item);
  };
  await expect(fleet(4).map(loop), 0.7);
});

test("15 s after the limit is lifted the fleet is ten times as fast, and keeps that up as replicas finish", async (t) => {
  const { clock, vendor, fleet, run, served } = provider(t);
  const work = Promise.all(fleet(4).map((one) => run(one, 2500)));
  await clock.advance(10_000);
  vendor.configure({ limits: [] });
  await clock.run(work);
  const seconds = range(Math.floor(clock.elapsed / 1000));
  const rates = seconds.map((second) => served("item", 1000 * second, 1000 * (second + 1)));
  assert.ok(rates[24] > 10 * RATE && rates.slice(24).every((rate) => rate > 3 * RATE), `${rates}`);
});

test("a provider that refuses everything stops every replica soon after maxWait", async (t) => {
  const faults = ({ startedAt }) => (startedAt > 5000 ? 429 : undefined);
  const { clock, fleet, run } = provider(t, { faults });
  const work = fleet(8, { maxWait: 30_000 }).map((one) => run(one, 300));
  for (const outcomes of await clock.run(Promise.all(work))) {
    assert.ok(tally(outcomes).SKIPPED > 200, JSON.stringify(tally(outcomes)));
  }
  assert.ok(clock.elapsed < 60_000, `${clock.elapsed}`);
});

test("shared calls cost few writes, and a fleet that has finished leaves no timer", async (t) => {
  const { clock, store, fleet, run } = provider(t);
  const work = Promise.all(fleet(4).map((one) => run(one, 200)));
  await clock.advance(10_000);
  const stored = [...store.storage.values()].filter(({ scope }) => scope?.startsWith("0-0-"));
  assert.ok(stored.length <= 12, `${stored.length} holds`);
  await clock.run(work);
  await clock.advance(1000);
  assert.equal(clock.pendingTimers, 0);
});
