import assert from "node:assert/strict";
import { createLimiter } from "paceline";
import { failure, httpError, range, scenario, sleep } from "../support/scenario.mjs";

/** Enough other limiters that the core lets go of older ones. */
async function crowd() {
  for (const _ of range(600)) await createLimiter({ concurrency: 1 }).run(() => {});
  await sleep(1);
}

scenario("an idle limiter keeps its counts and its settings among many others", async (clock) => {
  const limiter = createLimiter({ concurrency: 3 });
  limiter.configure({ concurrency: 1 });
  for (const _ of range(3)) await limiter.run(() => {});
  await failure(limiter.run(() => Promise.reject(httpError(400))));
  await crowd();
  await Promise.all(range(2).map(() => limiter.run(() => sleep(10))));
  await crowd();
  assert.partialDeepStrictEqual(limiter.stats().tasks, { succeeded: 5, failed: 1, running: 0 });
  assert.equal(clock.elapsed, 22);
});

scenario("an idle limiter keeps its pause and its ceilings among many others", async () => {
  const [paused, spent] = [{}, { requestsPerMinute: 1 }].map((more) =>
    createLimiter({ concurrency: 1, ...more }),
  );
  await failure(paused.run(() => Promise.reject(httpError(429, { "retry-after": "60" }))));
  await spent.run(() => {});
  await crowd();
  const starts = await Promise.all([paused, spent].map(({ run }) => run(() => performance.now())));
  assert.ok(Math.min(...starts) >= 60_000);
});
