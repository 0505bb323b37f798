import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { gauge, httpError, range, scenario, sleep, tally } from "../support/scenario.mjs";

/** The most of `amounts` that falls in any window of `span`. */
function busiest(times, span, amounts = times.map(() => 1)) {
  const within = (from) => amounts.filter((_, at) => times[at] >= from && times[at] < from + span);
  return Math.max(...times.map((from) => within(from).reduce((sum, amount) => sum + amount)));
}

scenario("5 a second and 20 a minute both hold in every window", async (clock) => {
  const { run } = createLimiter({ concurrency: 50, requestsPerSecond: 5, requestsPerMinute: 20 });
  const server = gauge();
  await run(() => server.work(990));
  await Promise.all(range(44).map(() => run(() => server.work(10))));
  assert.deepEqual([busiest(server.starts, 1000), busiest(server.starts, 60_000)], [5, 20]);
  assert.ok(clock.elapsed < 122_000);
});

scenario("retries obey the rate too", async () => {
  const server = gauge();
  const worker = async (item, _index, { attempt }) => {
    await server.work(10);
    if (item % 2 && attempt === 1) throw httpError(500);
  };
  await mapLimit(range(10), { concurrency: 4, requestsPerSecond: 1 }, worker, { idempotent: true });
  assert.deepEqual(
    server.starts,
    range(15).map((second) => second * 1000),
  );
});

scenario("a rate below one a second spaces calls out", async () => {
  const starts = await mapLimit(range(3), { concurrency: 3, requestsPerSecond: 0.25 }, () =>
    performance.now(),
  );
  assert.deepEqual(starts, [0, 4000, 8000]);
});

scenario("the rate is charged at the real start, not while waiting for a slot", async () => {
  const { run } = createLimiter({ concurrency: 1, requestsPerSecond: 2 });
  const server = gauge();
  await Promise.all([5000, 1, 1, 1, 1].map((ms) => run(() => server.work(ms))));
  assert.equal(busiest(server.starts, 1000), 2);
});

scenario("large prompts do not starve, and one that can never fit fails at once", async () => {
  const costs = range(100).map((item) => (item === 5 ? 10_001 : item % 10 === 0 ? 4000 : 200));
  const limit = { concurrency: 8, tokensPerMinute: 10_000 };
  const outcomes = await mapSettled(costs, limit, () => performance.now(), {
    cost: (cost) => cost,
  });
  assert.deepEqual(tally(outcomes), { fulfilled: 99, TOO_LARGE: 1 });
  const sent = outcomes.filter(({ status }) => status === "fulfilled");
  const starts = sent.map(({ value }) => value);
  assert.deepEqual(
    starts,
    starts.toSorted((a, b) => a - b),
  );
  assert.ok(
    busiest(
      starts,
      60_000,
      sent.map(({ item }) => item),
    ) <= 10_000,
  );
});

scenario("reportUsage gives back what was not used, and charges what was", async () => {
  const startsWith = (cost, used) =>
    mapLimit(range(4), { concurrency: 1, tokensPerMinute: 1000, cost }, (_item, _index, call) => {
      call.reportUsage(used);
      return performance.now();
    });
  assert.deepEqual(await startsWith(600, 100), [0, 0, 0, 0]);
  assert.deepEqual(await startsWith(undefined, 500), [0, 0, 60_000, 60_000]);
});

scenario("a task and its request are not charged twice", async (clock) => {
  const limiter = createLimiter({
    concurrency: 9,
    requestsPerSecond: 3,
    fetch: async () => new Response(null),
  });
  await mapLimit(range(9), limiter, () => limiter.fetch("http://127.0.0.1/"));
  assert.equal(clock.elapsed, 2000);
});

scenario("a ceiling can be set and lifted while calls wait", async (clock) => {
  const limiter = createLimiter({ concurrency: 2, requestsPerMinute: 1 });
  const batch = mapLimit(range(5), limiter, String);
  await sleep(100);
  assert.partialDeepStrictEqual(limiter.stats(), {
    limitedBy: "requestsPerMinute",
    limitedUntil: Date.now() + 59_900,
  });
  limiter.configure({ requestsPerMinute: undefined });
  await batch;
  assert.equal(clock.elapsed, 100);
});
