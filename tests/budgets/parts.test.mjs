// The budgets within one origin.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { chat, modelBatch } from "../support/models.mjs";
import { assertWithin, failure, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";

const TWO_MODELS = [
  { requests: 20, models: ["small"] },
  { requests: 5, models: ["large"] },
];
const inBlocks = (item) => ({ model: item % 150 < 120 ? "small" : "large" });

/** One origin, with a vendor of its own behind each value of `choose(url, init)`. */
function split(options, choose, limiterOptions) {
  const vendors = new Map();
  const vendorOf = (name) => {
    if (!vendors.has(name)) vendors.set(name, mockVendor({ latency: 500, ...options(name) }));
    return vendors.get(name);
  };
  const fetch = (url, init) => vendorOf(choose(url, init)).fetch(url, init);
  return { vendorOf, limiter: createLimiter({ concurrency: 32, fetch, ...limiterOptions }) };
}
const byKey = (_url, { headers }) => headers.get("authorization");
const URL = "https://api.invalid/v1/chat/completions";
const send = (limiter, count, request) =>
  mapSettled(range(count), limiter, async (item, _index, call) =>
    (await call.fetch(URL, chat(request(item)))).text(),
  );

for (const dialect of ["openai", "retry-after-ms", "retry-after", "none"]) {
  scenario(`two models' limits add up, to within 1.2x the ideal (${dialect})`, async (clock) => {
    const { run } = modelBatch({ limits: TWO_MODELS, dialect, refusalLatency: 30 });
    assert.deepEqual(lostOf(await run(3000, inBlocks)), []);
    assertWithin(clock.elapsed, 115_000, 1.2 * 120_000);
  });

  for (const models of [2, 40]) {
    scenario(`${models} models on one limit are paced as one (${dialect})`, async (clock) => {
      const limits = [{ requests: 20 }];
      const { run, vendor } = modelBatch({ limits, dialect, refusalLatency: 30 });
      assert.deepEqual(lostOf(await run(2400, (item) => ({ model: `m${item % models}` }))), []);
      assertWithin(clock.elapsed, 115_000, 1.2 * 120_000);
      assertWithin(vendor.count(429), 0, 300, "the number of 429s");
    });
  }
}

for (const [provider, urlOf] of Object.entries({
  Gemini: (model) => `https://api.invalid/v1beta/models/${model}:generateContent`,
  Azure: (model) => `https://api.invalid/openai/deployments/${model}/chat/completions`,
  Bedrock: (model) => `https://api.invalid/model/${model}/converse`,
})) {
  scenario(`a wait for one model in the path holds no other (${provider})`, async (clock) => {
    const options = (isSlow) => ({ faults: isSlow ? [{ status: 429, waitMs: 60_000 }] : [] });
    const { limiter } = split(options, (url) => url.includes("slow"));
    const slow = limiter.fetch(urlOf("slow"), chat());
    await sleep(1000);
    await Promise.all(range(100).map(() => limiter.fetch(urlOf("quick"), chat())));
    assertWithin(clock.elapsed, 1000, 5000);
    assert.equal((await slow).status, 200);
    assertWithin(clock.elapsed, 60_000, 62_000);
  });
}

scenario("a spent search quota holds no other resource", async (clock) => {
  const limits = (name) => [{ requests: name === "search" ? 5 : 5000, per: 60_000, kind: "fixed" }];
  const resourceOf = (url) => (url.includes("/search/") ? "search" : "core");
  const vendors = {};
  async function fetch(url, init) {
    const name = resourceOf(url);
    vendors[name] ??= mockVendor({ limits: limits(name), dialect: "github", latency: 100 });
    const response = await vendors[name].fetch(url, init);
    const headers = [...response.headers, ["x-ratelimit-resource", name]];
    return new Response(response.body, { status: response.status, headers });
  }
  const limiter = createLimiter({ concurrency: 4, fetch });
  const get = (path) => limiter.fetch(`https://api.invalid/${path}`);
  await get("repos/first");
  const searches = Promise.all(range(12).map((n) => get(`search/code?q=${n}`)));
  await Promise.all(range(400).map((n) => get(`repos/${n}`)));
  assertWithin(clock.elapsed, 10_000, 11_000);
  assert.ok((await searches).every(({ ok }) => ok));
});

for (const dialect of ["openai", "retry-after-ms"]) {
  scenario(`two keys' limits add up, and no event names a key (${dialect})`, async (clock) => {
    const events = [];
    const limits = (key) => [{ requests: key.endsWith("0") ? 20 : 5 }];
    const { limiter } = split(
      (key) => ({ limits: limits(key), dialect, refusalLatency: 30 }),
      byKey,
      {
        onEvent: (event) => events.push(event),
      },
    );
    const batches = [2400, 600].map((count, n) =>
      send(limiter, count, () => ({ key: `secret-${n}` })),
    );
    assert.deepEqual((await Promise.all(batches)).flatMap(lostOf), []);
    assertWithin(clock.elapsed, 115_000, 1.15 * 120_000);
    assert.doesNotMatch(JSON.stringify([events, limiter.stats()]), /secret/);
  });
}

for (const [name, keyOf] of Object.entries({
  "a token that is replaced every 200 calls": (item) => `token-${Math.floor(item / 200)}`,
  "a new signature on every call": (item) => `signature-${item}`,
})) {
  scenario(`${name} has one budget`, async (clock) => {
    const { run, vendor } = modelBatch({ limits: [{ requests: 20 }], refusalLatency: 30 });
    assert.deepEqual(lostOf(await run(2400, (item) => ({ key: keyOf(item) }))), []);
    assertWithin(clock.elapsed, 115_000, 1.15 * 120_000);
    assertWithin(vendor.count(429), 0, 300, "the number of 429s");
  });
}

for (const [trouble, options] of Object.entries({
  "spent quota": { quota: 0 },
  "bad key": { faults: () => 401 },
})) {
  scenario(`one key's ${trouble} does not stop another's calls`, async () => {
    const { limiter } = split((key) => (key.endsWith("bad") ? options : {}), byKey);
    assert.ok(tally(await send(limiter, 500, () => ({ key: "bad" }))).SKIPPED > 350);
    assert.deepEqual(lostOf(await send(limiter, 100, () => ({ key: "good" }))), []);
    assert.match((await failure(limiter.fetch(URL, chat({ key: "bad" })))).code, /QUOTA|UNAUTH/);
  });
}

scenario("a quota that six models share stops them all, within 8 more sends", async () => {
  const { run, vendor } = modelBatch({ quota: 100 }, { concurrency: 8 });
  const outcomes = await run(2000, (item) => ({ model: `m${item % 6}` }));
  assert.ok(tally(outcomes).SKIPPED > 1850);
  assertWithin(vendor.count(), 101, 116);
});

scenario("an outage holds all of six models, and one call at a time tests it", async (clock) => {
  const limits = range(6).map((n) => ({ requests: 50 + n, models: [`m${n}`] }));
  const outages = [{ from: 10_000, to: 130_000, fault: 502 }];
  const { run, vendor } = modelBatch({ limits, outages, dialect: "openai" }, { concurrency: 24 });
  const startedAt = performance.now();
  assert.deepEqual(lostOf(await run(1200, (item) => ({ model: `m${item % 6}` }))), []);
  const tests = vendor.requests.filter(
    (it) => it.status === 502 && it.startedAt > startedAt + 50_000,
  );
  assertWithin(tests.length, 8, 20, "the tests in its last 80 s");
  assertWithin(clock.elapsed, 170_000, 185_000);
});

scenario("a cap for the origin holds across its models", async () => {
  const limits = range(3).map((n) => ({ requests: 50 + n, models: [`m${n}`] }));
  const perScope = () => ({ concurrency: 4 });
  const { run, vendor } = modelBatch({ limits, dialect: "openai" }, { perScope });
  assert.deepEqual(lostOf(await run(300, (item) => ({ model: `m${item % 3}` }))), []);
  assert.equal(vendor.peak, 4);
});

scenario("perScope can give one model a ceiling, within its origin's", async () => {
  const perScope = (name) => ({ requestsPerSecond: name.endsWith("/large") ? 2 : 10 });
  const { run, vendor } = modelBatch({}, { perScope });
  await run(300, (item) => ({ model: item % 3 ? "small" : "large" }));
  const mostInASecond = (requests) =>
    Math.max(
      ...requests.map(({ startedAt: from }) => {
        return requests.filter(({ startedAt }) => startedAt >= from && startedAt < from + 1000)
          .length;
      }),
    );
  const large = vendor.requests.filter(({ model }) => model === "large");
  assert.deepEqual([large, vendor.requests].map(mostInASecond), [2, 10]);
});

scenario("a scope that the user names is not divided", async (clock) => {
  const faults = [{ status: 429, waitMs: 60_000 }];
  const { limiter, url } = modelBatch({ faults }, { scope: "one" });
  const first = limiter.fetch(url, chat({ model: "a" }));
  await sleep(2000);
  await limiter.fetch(url, chat({ model: "b" }));
  assertWithin(clock.elapsed, 61_000, 65_000);
  await first;
});
