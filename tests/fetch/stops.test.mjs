import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { failure, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const DAY = 86_400_000;

const count = (outcomes, kind) => outcomes.filter((outcome) => outcome.kind === kind).length;

/** One limiter over two origins. */
function twoVendors(options) {
  const [a, b] = [mockVendor(options), mockVendor()];
  const fetch = (url, init) => (url.startsWith("https://a.") ? a : b).fetch(url, init);
  return { a, b, limiter: createLimiter({ concurrency: 4, fetch }) };
}

const eitherOrigin = (id) => `https://${id % 2 ? "b" : "a"}.example/${id}`;

scenario("hints of 2 s and then 1 s stop their origin for 2 s, and no other", async () => {
  const faults = [2000, 1000].map((waitMs) => ({ status: 429, waitMs }));
  const { a, b, limiter } = twoVendors({ faults });
  const responses = await Promise.all(range(40).map((id) => limiter.fetch(eitherOrigin(id))));
  assert.ok(responses.every(({ ok }) => ok));
  assert.ok(a.requests.every(({ startedAt }) => startedAt === 0 || startedAt >= 2010));
  assert.ok(b.requests.every(({ startedAt }) => startedAt < 2000));
});

scenario("a scope divides one origin", async (clock) => {
  const { get } = limitedVendor({ faults: [{ status: 429, waitMs: 9000 }] }, { maxAttempts: 1 });
  await get("", { paceline: { scope: "large" } });
  await get("", { paceline: { scope: "small" } });
  assert.ok(clock.elapsed < 100);
  await get("", { paceline: { scope: "large" } });
  assert.ok(clock.elapsed >= 9000);
});

scenario("a 429 that is not retried still pauses the others", async () => {
  const { vendor, get } = limitedVendor({ faults: [{ status: 429, waitMs: 3000 }] });
  assert.equal((await get("", { paceline: { idempotent: false } })).status, 429);
  await get();
  assert.ok(vendor.requests[1].startedAt >= 3010);
});

scenario(
  "a quota spent at 150 of 300 keeps 150, sends at most 16 more and skips the rest",
  async () => {
    const { vendor, limiter, get } = limitedVendor({ quota: 150 }, { concurrency: 16 });
    const outcomes = await mapSettled(range(300), limiter, (id) => get(id));
    assert.equal(count(outcomes, "ok"), 150);
    assert.ok(vendor.count() <= 166, `${vendor.count()} calls`);
    assert.ok(tally(outcomes).SKIPPED >= 134);
    assert.equal(outcomes.at(-1).reason.cause.code, "QUOTA");
  },
);

scenario("a spent quota at one origin leaves a batch's other origin to finish", async () => {
  const { a, b, limiter } = twoVendors({ quota: 3 });
  await mapSettled(range(60), limiter, (id) => limiter.fetch(eitherOrigin(id)));
  assert.equal(b.count(200), 30);
  assert.ok(a.count() <= 3 + 4, `${a.count()} calls`);
});

scenario("after a quota answer, calls fail with QUOTA until one finds it topped up", async () => {
  const { vendor, get } = limitedVendor({ quota: 0 });
  assert.equal((await (await get()).json()).error.code, "insufficient_quota");
  const error = await failure(get());
  assert.deepEqual([error.code, vendor.count()], ["QUOTA", 1]);

  await sleep(error.retryAt - Date.now());
  const probes = await Promise.allSettled(range(10).map((id) => get(id)));
  assert.deepEqual(tally(probes), { fulfilled: 1, QUOTA: 9 });

  vendor.configure({ quota: 100 });
  await sleep(probes.at(-1).reason.retryAt - Date.now());
  const responses = await Promise.all(range(20).map((id) => get(id)));
  assert.ok(responses.every(({ ok }) => ok));
});

scenario(
  "a wait of 30 days fails later calls at once with retryAt, and is checked after a day",
  async (clock) => {
    const { vendor, get } = limitedVendor({
      faults: [{ status: 429, waitMs: 30 * DAY }],
      latency: 0,
    });
    const retryAt = Date.now() + DAY;
    assert.equal((await get()).status, 429);
    const error = await failure(get());
    assert.deepEqual([error.code, error.retryAt, clock.elapsed], ["WAIT_TOO_LONG", retryAt, 0]);

    await sleep(DAY - 1);
    assert.equal((await failure(get())).retryAt, retryAt);
    await sleep(1);
    assert.deepEqual([(await get()).status, vendor.count()], [200, 2]);
  },
);

for (const [hint, fault] of Object.entries({ no: 429, a: { status: 429, waitMs: 1000 } })) {
  scenario(
    `endless refusals with ${hint} hint stop a batch near maxWait, until they end`,
    async (clock) => {
      const { vendor, limiter, get } = limitedVendor({ faults: () => fault }, { maxWait: 60_000 });
      const outcomes = await mapSettled(range(1000), limiter, (id) => get(id));
      const stop = outcomes[500].reason.cause;
      assert.equal(stop.code, "WAIT_TOO_LONG");
      assert.ok(clock.elapsed < 120_000, `${clock.elapsed} ms`);
      assert.ok(vendor.count() < 100, `${vendor.count()} calls`);

      vendor.configure({ faults: [] });
      await sleep(stop.retryAt - Date.now());
      assert.equal(count(await mapSettled(range(50), limiter, (id) => get(id)), "ok"), 50);
    },
  );
}

scenario("the subrequest limit stops its batch, but not the limiter's next caller", async () => {
  const vendor = mockVendor();
  let left = 5;
  const fetch = async (...args) => {
    if (left-- <= 0) throw new Error("Too many subrequests by single Worker invocation.");
    return vendor.fetch(...args);
  };
  const limiter = createLimiter({ concurrency: 2, fetch });
  const outcomes = await mapSettled(range(50), limiter, () => limiter.fetch(vendor.url));
  assert.equal(count(outcomes, "ok"), 5);
  assert.ok(tally(outcomes).SKIPPED >= 43);
  left = 5;
  assert.equal((await limiter.fetch(vendor.url)).status, 200);
});
