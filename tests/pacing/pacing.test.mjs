import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { failure, httpError, range, scenario, sleep, tally } from "../support/scenario.mjs";

const MINUTE = 60_000;

function setUp(vendorOptions, limiterOptions) {
  const vendor = mockVendor({ latency: 400, refusalLatency: 20, ...vendorOptions });
  const events = [];
  const onEvent = (event) => events.push(event);
  const limiter = createLimiter({
    concurrency: 32,
    fetch: vendor.fetch,
    onEvent,
    ...limiterOptions,
  });
  const post = async (body = "{}", fetch = limiter.fetch) => {
    const response = await fetch(vendor.url, { method: "POST", body });
    await response.text();
    return response;
  };
  return {
    vendor,
    limiter,
    post,
    events: (type) => events.filter((event) => event.type === type),
    starts: () => vendor.requests.map((request) => request.startedAt),
    throughFetch: (count, body) => mapSettled(range(count), limiter, (item) => post(body?.(item))),
    throughErrors: (count) =>
      mapSettled(range(count), limiter, (item) => vendor.call(item), { idempotent: true }),
  };
}

const gaps = (times) => times.slice(1).map((time, index) => time - times[index]);

function assertNear(actual, expected, share) {
  assert.ok(Math.abs(actual / expected - 1) <= share, `${actual} is not near ${expected}`);
}

for (const way of ["throughFetch", "throughErrors"]) {
  scenario(`${way}: 300 items at 20 a second with exact hints all get through`, async (clock) => {
    const limits = [{ requests: 20 }];
    const world = setUp({ limits, dialect: "retry-after-ms", latency: 50 }, { concurrency: 16 });
    await world[way](300);
    assert.equal(world.vendor.count(200), 300);
    assert.ok(world.vendor.count(429) <= 30, `${world.vendor.count(429)} refusals`);
    assertNear(clock.elapsed, 14_050, 0.1);
  });

  scenario(`${way}: a rate learned from refusals shows in stats and events`, async () => {
    const world = setUp({ limits: [{ requests: 10, burst: 20 }] });
    const batch = world[way](600);
    await sleep(50_000);
    const { requestsPerSecond, source, limitedBy } = world.limiter.stats();
    assertNear(requestsPerSecond, 10, 0.05);
    assert.equal(source, "refusals");
    assert.ok(["pace", "throttled"].includes(limitedBy), limitedBy);
    assert.deepEqual(tally(await batch), { fulfilled: 600 });
    assertNear(world.events("rate").at(-1).requestsPerSecond, 10, 0.1);
    assert.ok(world.events("rate").length <= 8);
  });

  scenario(`${way}: a limit of 5 in flight becomes the concurrency in use`, async (clock) => {
    const latency = ({ index }) => 300 + ((index * 37) % 200);
    const world = setUp({ limits: [{ inFlight: 5 }], latency });
    const batch = world[way](500);
    await sleep(20_000);
    const { limitedBy, limitedUntil } = world.limiter.stats();
    assert.deepEqual([limitedBy, limitedUntil], ["pace", undefined]);
    await batch;
    assert.equal(world.vendor.count(200), 500);
    assert.equal(world.limiter.stats().concurrency, 5);
    assertNear(clock.elapsed, 40_000, 0.1);
  });

  scenario(`${way}: nothing is lost to a silent minute-long window at a cap of 2`, async () => {
    const limits = [{ requests: 20, per: MINUTE, kind: "sliding" }];
    const world = setUp({ limits, dialect: "none" }, { concurrency: 2 });
    await world[way](100);
    assert.equal(world.vendor.count(200), 100);
  });
}

for (const [dialect, kind] of [
  ["openai", "bucket"],
  ["anthropic", "bucket"],
  ["github", "fixed"],
  ["ietf", "fixed"],
  ["ietf", "sliding"],
]) {
  scenario(`a ${kind} limit in ${dialect} headers is kept to with no 429`, async (clock) => {
    const world = setUp({ dialect, limits: [{ requests: 120, per: MINUTE, kind }] });
    await world.throughFetch(600);
    assert.deepEqual([world.vendor.count(200), world.vendor.count(429)], [600, 0]);
    assert.ok(clock.elapsed <= 4 * MINUTE * 1.04, `${clock.elapsed} ms`);
    assertNear(world.limiter.stats().requestsPerSecond, 2, 0.1);
    assert.equal(world.limiter.stats().source, "headers");
  });
}

scenario("large prompts among small ones do not starve under a published token limit", async () => {
  // Twice the usual tokens for the size, which only the headers can reveal.
  const tokens = ({ body }) => Math.ceil(body.length / 2);
  const world = setUp({ dialect: "openai", limits: [{ tokens: 100_000 }], tokens });
  await world.throughFetch(400, (item) => "a".repeat(item % 10 === 0 ? 20_000 : 1000));
  assert.deepEqual([world.vendor.count(200), world.vendor.count(429)], [400, 0]);
  const large = world.vendor.requests.filter((request) => request.tokens === 10_000);
  assert.deepEqual(
    large.map((request) => request.index),
    range(40).map((index) => 10 * index),
  );
  assertNear(world.limiter.stats().tokensPerMinute, 100_000, 0.05);
});

scenario("reported usage corrects what later requests reserve", async () => {
  const world = setUp({ latency: 5000 }, { concurrency: 8, tokensPerMinute: 4000 });
  const send = async (call) => {
    await world.post("a".repeat(400), call.fetch);
    call.reportUsage(1000);
  };
  await world.limiter.run(send);
  await sleep(2 * MINUTE);
  await mapSettled(range(8), world.limiter, (_item, _index, call) => send(call));
  const [, first, ...rest] = world.starts();
  assert.equal(rest.filter((start) => start - first < MINUTE).length, 3);
});

scenario("a configured rate above the published one is warned of once", async () => {
  const vendor = { dialect: "openai", limits: [{ requests: 500, per: MINUTE }] };
  const over = setUp(vendor, { requestsPerMinute: 1000 });
  await over.throughFetch(100);
  const [warning, ...more] = over.events("warning");
  assert.deepEqual([warning.code, more], ["OVER_PROVIDER_LIMIT", []]);
  assert.match(warning.message, /500 requests a minute/);

  const within = setUp(vendor, { requestsPerMinute: 500, requestsPerSecond: 50 });
  await within.throughFetch(1000);
  assert.deepEqual(within.events("warning"), []);
});

scenario("a configured rate is the rate in use until a lower one is found", async () => {
  const { requestsPerSecond, source } = await (async () => {
    const world = setUp({}, { requestsPerMinute: 120 });
    await world.post();
    return world.limiter.stats();
  })();
  assert.deepEqual([requestsPerSecond, source], [2, "options"]);
});

scenario("a budget that is spent for an hour fails calls at once, unsent", async (clock) => {
  const limits = [{ requests: 5, per: 60 * MINUTE, kind: "sliding" }];
  const world = setUp({ dialect: "ietf", limits }, { concurrency: 1 });
  for (const _ of range(5)) await world.post();
  assert.equal((await failure(world.post())).code, "WAIT_TOO_LONG");
  assert.equal(world.vendor.count(), 5);
  assert.ok(clock.elapsed < 3000);
});

scenario("a lone call that is always refused ends after one to two minutes", async (clock) => {
  const world = setUp({ dialect: "none", faults: () => 429, latency: 20 });
  assert.equal((await world.post()).status, 429);
  assert.ok(world.vendor.count() <= 20, `${world.vendor.count()} sends`);
  assert.ok(clock.elapsed > 60_000 && clock.elapsed < 120_000, `${clock.elapsed} ms`);
});

scenario("a lone 429 with Retry-After: 2 costs one wait of 2 s and no slowing", async () => {
  const world = setUp({ faults: [{ status: 429, waitMs: 2000 }], latency: 20 });
  await world.post();
  assertNear(gaps(world.starts())[0], 2020, 0.01);
  assert.equal(world.limiter.stats().requestsPerSecond, undefined);
});

scenario("without a hint each wait is longer than the last, until a call is served", async () => {
  const faults = [...range(7).map(() => 429), 200, 200, 429];
  const world = setUp({ dialect: "none", faults, latency: 1 }, { concurrency: 1 });
  await mapSettled(range(12), world.limiter, (item) => world.vendor.call(item));
  const waits = gaps(world.starts());
  for (const index of range(6)) assert.ok(waits[index + 1] > waits[index], `${waits}`);
  assert.ok(waits[0] >= 50 && waits[9] < waits[6], `${waits}`);
});

scenario("the restart after a pause is paced, not a second burst", async () => {
  const faults = range(32).map(() => ({ status: 429, waitMs: 2000 }));
  const world = setUp({ faults, latency: 40 });
  await world.throughFetch(32);
  const restart = world.starts().slice(32);
  assert.ok(gaps(restart).every((gap) => gap > 0));
  assert.ok(restart[1] - restart[0] >= 40, "the first call is answered before the second goes");
});

scenario("five 503s in a row delay a batch by less than 2 s", async (clock) => {
  const world = setUp({ faults: range(5).map(() => 503) }, { concurrency: 8 });
  assert.deepEqual(tally(await world.throughErrors(80)), { fulfilled: 80 });
  assert.ok(clock.elapsed < 4000 + 2000, `${clock.elapsed} ms`);
});

scenario("sustained 529s slow the pace to what the provider can serve", async () => {
  let [open, overloaded] = [0, 0];
  const worker = async (item) => {
    const isFull = open >= 6;
    if (isFull) overloaded++;
    else open++;
    await sleep(isFull ? 20 : 300 + ((item * 37) % 200));
    if (isFull) throw httpError(529);
    open--;
  };
  const limiter = createLimiter({ concurrency: 32 });
  const outcomes = await mapSettled(range(600), limiter, worker, { idempotent: true });
  assert.deepEqual(tally(outcomes), { fulfilled: 600 });
  assert.ok(overloaded <= 100, `${overloaded} overloaded`);
  assert.deepEqual([limiter.stats().concurrency, limiter.stats().source], [6, "overload"]);
});

scenario("a limiter left idle forgets the pace that it learned", async (clock) => {
  const world = setUp({ limits: [{ requests: 2, burst: 5 }] });
  await world.throughFetch(60);
  world.vendor.configure({ limits: [] });
  await sleep(5 * MINUTE);
  const restedAt = clock.elapsed;
  await world.throughFetch(64);
  assert.ok(clock.elapsed - restedAt < 1000, `${clock.elapsed - restedAt} ms`);
  assert.equal(world.limiter.stats().requestsPerSecond, undefined);
});
