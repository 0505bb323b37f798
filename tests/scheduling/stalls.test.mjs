// A task's `timeout` detects a stall if it comes from its limiter or by default. Its own is hard.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { mapLimit, mapSettled } from "paceline";
import { failure, range, scenario, sleep } from "../support/scenario.mjs";
import { limitedVendor } from "../support/vendor.mjs";

/** One step of 4 s. */
const STEPS = {
  requests: (call) => call.fetch("https://vendor.test/"),
  subtasks: (call) => call.run(({ signal }) => sleep(4000, signal)),
  "inner batches": (call) =>
    mapLimit([0], call, (_item, _index, { signal }) => sleep(4000, signal)),
};

const STARTS = {
  "a worker": (limiter, task, options) =>
    mapLimit([0], limiter, (_item, _index, call) => task(call), options),
  "a task": (limiter, task, options) => limiter.run(task, options),
};

const limiterWith = (options) => limitedVendor({ latency: 4000 }, options).limiter;

for (const [what, start] of Object.entries(STARTS)) {
  for (const [steps, step] of Object.entries(STEPS)) {
    describe(`${what} with ${steps}`, () => {
      const working = (count, rest = 0) =>
        async function task(call) {
          for (const _ of range(count)) await step(call).then(() => sleep(rest, call.signal));
        };

      scenario("works for 20 minutes under the default timeout of 10", async (clock) => {
        await start(limiterWith(), working(300));
        assert.ok(clock.elapsed >= 1_200_000);
      });

      scenario(
        "gets its limiter's 5 s afresh after each, so it may rest for 4.9",
        async (clock) => {
          await start(limiterWith({ timeout: 5000 }), working(10, 4900));
          assert.equal(clock.elapsed, 89_000);
        },
      );

      scenario("times out its limiter's 5 s after the last", async (clock) => {
        const { code } = await failure(start(limiterWith({ timeout: 5000 }), working(1, 60_000)));
        assert.deepEqual([code, clock.elapsed], ["TIMEOUT", 9000]);
      });

      scenario("times out at a timeout of its own of 10 s, though it is at work", async (clock) => {
        const { code } = await failure(start(limiterWith(), working(10, 1), { timeout: 10_000 }));
        assert.deepEqual([code, clock.elapsed], ["TIMEOUT", 10_000]);
      });

      scenario("times out at its limiter's totalTimeout of 10 s", async (clock) => {
        const { code } = await failure(start(limiterWith({ totalTimeout: 1e4 }), working(10, 1)));
        assert.deepEqual([code, clock.elapsed], ["TIMEOUT", 10_000]);
      });
    });
  }

  scenario(`${what} outlasts its request's 2 timeouts and backoffs`, async () => {
    const { vendor, limiter, get } = limitedVendor({ faults: ["hang", "hang"] }, { timeout: 5000 });
    await start(limiter, () => get());
    assert.deepEqual(
      vendor.requests.map(({ ending }) => ending),
      ["aborted", "aborted", "answered"],
    );
  });

  scenario(`${what} reads a stream of 20 s under its limiter's 5 s`, async (clock) => {
    const stream = { chunks: 20, every: 1000 };
    const { limiter, get } = limitedVendor({ latency: 0, stream }, { timeout: 5000 });
    await start(limiter, async () => (await get()).text());
    assert.equal(clock.elapsed, 20_000);
  });

  scenario(`${what} whose requests all fail does not get its time afresh`, async (clock) => {
    const { limiter, get } = limitedVendor({ latency: 0, faults: () => 404 }, { timeout: 5000 });
    async function poll({ signal }) {
      for (const _ of range(100)) await get().then(() => sleep(2000, signal));
    }
    const { code } = await failure(start(limiter, poll));
    assert.deepEqual([code, clock.elapsed], ["TIMEOUT", 5000]);
  });
}

scenario(
  "limiter options given as a batch's limit set a timeout that detects a stall",
  async () => {
    const { vendor } = limitedVendor({ latency: 4000 });
    const limit = { concurrency: 1, timeout: 5000, fetch: vendor.fetch };
    const [{ ok }] = await mapSettled([0], limit, async (_item, _index, call) => {
      for (const _ of range(5)) await call.fetch(vendor.url);
    });
    assert.equal(ok, true);
  },
);
