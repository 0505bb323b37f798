// The `budget` option.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { chat, modelBatch, spentAt } from "../support/models.mjs";
import { assertWithin, failure, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";

const VARIED = { outputTokens: [50, 2000], latency: ({ outputTokens }) => 200 + outputTokens };
const limited = (item) => ({ words: 100 + ((item * 397) % 2000), max_tokens: 2000 });

for (const [name, more] of Object.entries({
  answers: {},
  streams: { stream: true, stream_options: { include_usage: true } },
})) {
  for (const limit of [300_000, 2_000_000]) {
    scenario(`64 ${name} at once end between 98% and 100% of ${limit} tokens`, async () => {
      const { run, vendor, limiter } = modelBatch(VARIED, { budget: { limit } });
      const outcomes = await run(3000, (item) => ({ ...limited(item), ...more }));
      assertWithin(spentAt(vendor), 0.98 * limit, limit);
      assert.equal(limiter.stats().spent, spentAt(vendor));
      const { fulfilled, BUDGET, SKIPPED } = tally(outcomes);
      assert.deepEqual([fulfilled, fulfilled + BUDGET + SKIPPED], [vendor.count(), 3000]);
      assert.deepEqual(
        [outcomes[2999].kind, outcomes[2999].reason.cause.code],
        ["quota", "BUDGET"],
      );
      if (limit > 1e6) assert.equal(vendor.peak, 64);
    });
  }
}

scenario("with no output limit, steady answers still end within 1% of it", async () => {
  const { run, vendor } = modelBatch(VARIED, { budget: { limit: 1e6 } });
  await run(3000);
  assertWithin(spentAt(vendor), 0.99e6, 1e6);
});

scenario("a price is given each model's tokens, and the limit is in its unit", async () => {
  const RATES = { cheap: 1e-6, dear: 2e-5 };
  const price = ({ model, inputTokens, outputTokens }) =>
    RATES[model] * (inputTokens + 4 * outputTokens);
  const { run, vendor } = modelBatch(VARIED, { budget: { limit: 20, price } });
  await run(3000, (item) => ({ ...limited(item), model: item % 2 ? "cheap" : "dear" }));
  assertWithin(
    vendor.requests.map(price).reduce((a, b) => a + b),
    19.6,
    20,
  );
});

scenario(
  "a higher limit lets the same limiter finish, and what was spent still counts",
  async () => {
    const { run, vendor, limiter } = modelBatch(
      { outputTokens: 97 },
      { budget: { limit: 10_000 } },
    );
    const request = () => ({ max_tokens: 100 });
    const rest = lostOf(await run(100, request));
    assert.equal(
      (await failure(limiter.fetch(`${vendor.url}/v1`, chat(request())))).code,
      "BUDGET",
    );
    limiter.configure({ budget: { limit: 21_000 } });
    assert.deepEqual(lostOf(await run(rest.length, request)), []);
    assert.deepEqual([vendor.count(), limiter.stats().spent], [100, 20_000]);
  },
);

scenario("a call that waits for others to settle says so, and a GET is free", async () => {
  const { run, limiter, vendor } = modelBatch({}, { budget: { limit: 5000 } });
  const batch = run(100, () => ({ max_tokens: 1000 }));
  await sleep(10);
  assert.equal(limiter.stats().limitedBy, "budget");
  await batch;
  limiter.configure({ budget: { limit: 0 } });
  assert.equal((await limiter.fetch(vendor.url)).status, 200);
});

scenario("refusals and errors cost nothing, and a timeout costs its worst case", async () => {
  const { limiter, url } = modelBatch(
    { faults: [429, 500, 400, "hang"] },
    { budget: { limit: 1e6 }, timeout: 5000 },
  );
  const request = chat({ max_tokens: 1000 });
  assert.equal((await limiter.fetch(url, request)).status, 400);
  assert.equal(limiter.stats().spent, 0);
  await failure(limiter.fetch(url, { ...request, paceline: { maxAttempts: 1 } }));
  await sleep(1);
  assertWithin(limiter.stats().spent, 1100, 1200);
});

scenario("a stream with no usage counts as the output that went by, with one warning", async () => {
  const { run, vendor, events } = modelBatch({ outputTokens: 400 }, { budget: { limit: 50_000 } });
  await run(200, () => ({ max_tokens: 1000, stream: true }));
  assertWithin(spentAt(vendor), 35_000, 50_000);
  assert.equal(events.filter(({ code }) => code === "NO_USAGE").length, 1);
});

const PLAIN = { max_tokens: 1000, temperature: 0, tools: [] };

for (const [name, [start, after]] of Object.entries({
  "by themselves": [(ask) => Promise.all(range(200).map(ask)), 1],
  "in tasks with a cost": [
    (ask, limiter) => mapSettled(range(200), limiter, ask, { cost: 500 }),
    1,
  ],
  "in other tasks, once one has ended": [
    (ask, limiter) => mapSettled(range(200), limiter, ask),
    1001,
  ],
})) {
  scenario(`plain prompts with an output limit start at the full cap ${name}`, async () => {
    const { limiter, url, vendor } = modelBatch({}, { budget: { limit: 64 * 2000 } });
    const all = start(async () => (await limiter.fetch(url, chat(PLAIN))).text(), limiter);
    await sleep(after);
    assert.equal(vendor.inFlight, 64);
    await all;
  });
}

scenario("a stream that is cancelled counts as its output limit", async () => {
  const stream = { chunks: 10, every: 100 };
  const { limiter, vendor } = modelBatch({ stream, outputTokens: 500 }, { budget: { limit: 1e6 } });
  const request = chat({ max_tokens: 1000, stream: true });
  const reader = (await limiter.fetch(`${vendor.url}/v1/messages`, request)).body.getReader();
  await reader.read();
  await reader.cancel();
  await sleep(1000);
  assertWithin(limiter.stats().spent, 1100, 1200);
});

scenario("tasks reserve their cost, and settle at what they report", async () => {
  const limiter = createLimiter({ concurrency: 64, budget: { limit: 100_000 } });
  const worker = (_item, _index, call) => sleep(100).then(() => call.reportUsage(400));
  const outcomes = await mapSettled(range(1000), limiter, worker, { cost: 1000 });
  assert.deepEqual([tally(outcomes).fulfilled, limiter.stats().spent], [248, 99_200]);
});

scenario("a task's cost is not counted beside its requests, nor do they wait for it", async () => {
  const { limiter, url, vendor } = modelBatch({ outputTokens: 97 }, { budget: { limit: 3000 } });
  const worker = async (_item, _index, call) =>
    (await call.fetch(url, chat({ max_tokens: 100 }))).text();
  assert.deepEqual(lostOf(await mapSettled(range(3), limiter, worker, { cost: 1000 })), []);
  assert.equal(limiter.stats().spent, spentAt(vendor));
});

for (const [name, price] of Object.entries({
  NaN: () => Number.NaN,
  undefined: () => undefined,
  "a negative number": () => -1,
  "a promise": async () => 1,
  "a throw": () => assert.fail("no such model"),
})) {
  scenario(`a price that gives ${name} fails each call before it is sent`, async () => {
    const { run, vendor } = modelBatch({}, { budget: { limit: 5, price } });
    const [{ reason }] = await run(3);
    assert.deepEqual([reason.name, vendor.count()], ["TypeError", 0]);
    assert.match(reason.message, /budget\.price/);
  });
}

scenario(
  "a price that fails on real usage keeps that answer, and nothing more is sent",
  async () => {
    const price = ({ outputTokens }) => (outputTokens === 7 ? Number.NaN : 1);
    const { run, vendor } = modelBatch(
      { outputTokens: 7 },
      { concurrency: 1, budget: { limit: 500, price } },
    );
    const [first, ...rest] = await run(50);
    assert.deepEqual([first.ok, vendor.count()], [true, 1]);
    const { code, cause } = rest.at(-1).reason.cause;
    assert.equal(code, "BUDGET");
    assert.match(cause.message, /budget\.price returns must be .*NaN/);
  },
);

test("a budget that will not do is a TypeError that names its field", () => {
  for (const [budget, message] of [
    [5, /budget must be an object/],
    [{}, /budget\.limit must be/],
    [{ limit: -1 }, /budget\.limit must be/],
    [{ limit: 5, price: 2 }, /budget\.price must be a function/],
    [{ limit: 5, prices: () => 1 }, /unknown option "prices"/],
  ]) {
    assert.throws(() => createLimiter({ concurrency: 1, budget }), { name: "TypeError", message });
  }
});
