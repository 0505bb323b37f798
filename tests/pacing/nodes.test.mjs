// Each node behind a balancer has a bucket of its own, and its headers tell only of that.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { assertWithin, range, scenario, sleep } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";

/** Each of `count` nodes serves one call a second. Calls go to them in turn. */
function nodes(count) {
  const fullAt = Array(count).fill(0);
  let turn = 0;
  return async () => {
    const [node, now] = [turn++ % count, performance.now()];
    const isServed = now >= fullAt[node];
    if (isServed) fullAt[node] = now + 1000;
    const wait = Math.ceil(fullAt[node] - now);
    const headers = {
      "x-ratelimit-limit-requests": "1",
      "x-ratelimit-remaining-requests": "0",
      "x-ratelimit-reset-requests": `${wait}ms`,
      ...(!isServed && { "retry-after-ms": wait }),
    };
    await sleep(isServed ? 300 : 40);
    return new Response("", { status: isServed ? 200 : 429, headers });
  };
}

async function run(count, items) {
  const limiter = createLimiter({ concurrency: 32, fetch: nodes(count), onEvent() {} });
  const get = async () => assert.ok((await limiter.fetch("https://api.invalid/")).ok);
  assert.deepEqual(lostOf(await mapSettled(range(items), limiter, get)), []);
}

scenario("a bucket of one call whose first answer is a refusal still refills", async (clock) => {
  await run(1, 40);
  assertWithin(clock.elapsed, 39_000, 50_000);
});

scenario("a stated limit is set aside once far more calls have been served", async (clock) => {
  await run(8, 400);
  assertWithin(clock.elapsed, 49_000, 100_000);
});
