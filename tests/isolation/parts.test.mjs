// No key, model or method of an origin is harmed by another's trouble.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { chat } from "../support/models.mjs";
import { assertWithin, range, scenario, sleep } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";

const URL = "https://api.invalid/items";
const as = (key, init) => ({ ...init, headers: { authorization: `Bearer ${key}` } });
const byKey = (_url, { headers }) => headers.get("authorization").slice(7);

/** One origin, with a vendor of its own behind each value of `choose(url, init)`. */
function split(optionsOf, choose, options) {
  const vendors = new Map();
  function fetch(url, init) {
    const name = choose(url, init);
    if (!vendors.has(name)) vendors.set(name, mockVendor({ latency: 200, ...optionsOf(name) }));
    return vendors.get(name).fetch(url, init);
  }
  return createLimiter({ concurrency: 32, fetch, onEvent() {}, ...options });
}

const TROUBLES = [
  { limits: [{ requests: 5 }], dialect: "none" },
  { limits: [{ requests: 3 }], dialect: "retry-after" },
  { limits: [{ requests: 40, per: 60_000, kind: "fixed" }], dialect: "retry-after" },
  { limits: [{ requests: 40, per: 60_000 }], dialect: "openai" },
  { faults: () => ({ status: 429, waitMs: 3_600_000 }) },
  { faults: () => 401 },
  { quota: 20 },
];

/** The ways in which a request can say which part it is of. */
const PARTS = {
  keys: [byKey, (name) => [URL, as(name)]],
  models: [
    (url) => url.match(/models\/(\w+)/)[1],
    (name) => [`https://api.invalid/v1beta/models/${name}:generateContent`, chat()],
  ],
};

for (const [parts, [choose, requestOf]] of Object.entries(PARTS)) {
  scenario(`in 30 mixes of troubled ${parts}, one never refused never waits`, async (clock) => {
    for (let seed = 1; seed <= 30; seed++) {
      let state = seed * 7919;
      const upTo = (count) => (state = (state * 48_271) % 2_147_483_647) % count;
      const troubles = range(1 + upTo(4)).map(() => TROUBLES[upTo(TROUBLES.length)]);
      // The cap is never in the way, so any wait would be for the others' trouble.
      const limiter = split((name) => troubles[name] ?? {}, choose, { concurrency: 1000 });
      const send = (name) => limiter.fetch(...requestOf(name)).then((it) => it.text());
      const signal = AbortSignal.timeout(70_000);
      const busy = troubles.map((_, name) =>
        Promise.allSettled(
          range(1 + upTo(12)).map(async () => {
            while (!signal.aborted) await send(name).finally(() => sleep(500));
          }),
        ),
      );
      await sleep(upTo(2) * upTo(30_000));
      while (!signal.aborted) {
        const askedAt = clock.elapsed;
        await send("light");
        assertWithin(clock.elapsed - askedAt, 200, 200, `seed ${seed}: the time of a call`);
        await sleep(upTo(8000));
      }
      await Promise.all(busy);
    }
  });
}

scenario("200 keys with buckets of 2 are used side by side", async (clock) => {
  const limiter = split(() => ({ limits: [{ requests: 2 }], dialect: "openai" }), byKey);
  const worker = (n, _index, call) => call.fetch(URL, as(n % 200)).then((it) => it.text());
  assert.deepEqual(lostOf(await mapSettled(range(4000), limiter, worker)), []);
  assertWithin(clock.elapsed, 25_000, 30_000);
});

scenario(
  "customers who each call once are not taken for one token after another",
  async (clock) => {
    const refused = { faults: [{ status: 429, waitMs: 1000 }] };
    const limiter = split((key) => (key % 10 ? {} : refused), byKey);
    await Promise.all(
      range(3200).map((key) => limiter.fetch(URL, as(key)).then((it) => it.text())),
    );
    assertWithin(clock.elapsed, 20_000, 25_000);
  },
);

scenario("refused writes do not hold up reads", async (clock) => {
  const refused = { faults: [{ status: 429, waitMs: 60_000 }] };
  const limiter = split(
    (method) => (method === "POST" ? refused : {}),
    (_url, { method }) => method,
  );
  const write = limiter.fetch(URL, { method: "POST" });
  await sleep(1000);
  await limiter.fetch(URL);
  assert.equal(clock.elapsed, 1200);
  assert.equal((await write).status, 200);
});

scenario("one model's outage loses none of its items, while another's are served", async () => {
  const down = { outages: [{ from: 2000, to: 42_000, fault: 503 }] };
  const [choose, requestOf] = PARTS.models;
  const limiter = split((name) => (name === "down" ? down : {}), choose);
  const worker = (n, _index, call) => call.fetch(...requestOf(n % 10 ? "well" : "down"));
  const outcomes = await mapSettled(range(3000), limiter, worker, { idempotent: true });
  assert.deepEqual(lostOf(outcomes), []);
});

scenario("a worker that returns its Response is not held to that host's headers", async (clock) => {
  const limits = [{ requests: 60, per: 3_600_000, kind: "fixed" }];
  const limiter = split(
    () => ({ limits, dialect: "github" }),
    (url) => url,
  );
  const worker = (n, _index, call) => call.fetch(`https://h${Math.floor(n / 60)}.invalid/`);
  assert.deepEqual(lostOf(await mapSettled(range(600), limiter, worker)), []);
  assertWithin(clock.elapsed, 0, 20_000);
});
