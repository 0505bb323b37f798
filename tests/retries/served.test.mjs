// A limiter's `idempotent` speaks for requests, not for what a worker does with their answers.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { mapLimit, mapSettled } from "paceline";
import { httpError, scenario, sleep } from "../support/scenario.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const post = { method: "POST" };

const FAILURES = {
  "throws a 502": () => Promise.reject(httpError(502)),
  "throws a 429": () => Promise.reject(httpError(429)),
  "returns a 503": () => new Response("", { status: 503 }),
  stalls: ({ signal }) => sleep(60_000, signal),
};

const REQUESTS = {
  "limiter.fetch": (_call, get) => get("", post),
  "call.fetch": (call) => call.fetch("https://vendor.test/", post),
  "a subtask": (call, get) => call.run(() => get("", post)),
  "an inner batch": (call, get) => mapLimit([0], call, () => get("", post)),
};

const STARTS = {
  "a worker": (limiter, task, options) =>
    mapSettled([0], limiter, (_item, _index, call) => task(call), options),
  "a task": (limiter, task, options) => Promise.allSettled([limiter.run(task, options)]),
};

for (const [what, start] of Object.entries(STARTS)) {
  /** How often it runs on an idempotent limiter. */
  async function runs(request, fail, options, vendorOptions) {
    const { limiter, get } = limitedVendor(vendorOptions, {
      idempotent: true,
      timeout: 5000,
      maxAttempts: 3,
    });
    let count = 0;
    async function task(call) {
      count++;
      await request?.(call, get);
      return fail(call);
    }
    await start(limiter, task, options);
    return count;
  }

  for (const [how, fail] of Object.entries(FAILURES)) {
    describe(`${what} that ${how}`, () => {
      for (const [way, request] of Object.entries(REQUESTS)) {
        scenario(`runs once if a request was served through ${way}`, async () => {
          assert.equal(await runs(request, fail), 1);
        });
      }

      scenario("runs 3 times if it made no request", async () => {
        assert.equal(await runs(undefined, fail), 3);
      });

      scenario("runs 3 times after a served request if it says idempotent itself", async () => {
        assert.equal(await runs(REQUESTS["call.fetch"], fail, { idempotent: true }), 3);
      });
    });
  }

  scenario(`${what} that fails while its answer is streaming runs once`, async () => {
    const streaming = { stream: { chunks: 5, every: 100 } };
    assert.equal(await runs(REQUESTS["call.fetch"], FAILURES["throws a 502"], {}, streaming), 1);
    await sleep(1000);
  });
}

scenario("the limiter's idempotent still resends the POST of a worker that runs once", async () => {
  const { vendor, limiter, get } = limitedVendor({ faults: [200, 502] }, { idempotent: true });
  const [{ value, attempts }] = await mapSettled([0], limiter, async () => {
    await get("first", post);
    return (await get("second", post)).status;
  });
  assert.deepEqual([value, attempts.length, vendor.count()], [200, 1, 3]);
});
