import assert from "node:assert/strict";
import { describe } from "node:test";
import { assertWithin, range, scenario, sleep } from "../support/scenario.mjs";
import { itemOf, lostOf, troubledBatch, WAYS } from "../support/troubled.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const queueTime = (requests) => median(requests.map((it) => it.workedAt - it.startedAt));

/** Around 500 ms. */
const varied = () => 250 + 500 * Math.random();

for (const way of WAYS) {
  describe(way, () => {
    scenario(
      "10 workers under a cap of 100 stay busy, with the queue on our side",
      async (clock) => {
        const options = { concurrency: 100, count: 2000 };
        const { outcomes, sentIn } = troubledBatch(way, { workers: 10, latency: varied }, options);
        assert.deepEqual(lostOf(await outcomes), []);
        assertWithin(clock.elapsed / 100_000, 0.97, 1.06, "the time");
        assertWithin(queueTime(sentIn(40_000)), 0, 750, "the wait at the server");
      },
    );

    for (const [workers, concurrency, latency, timeout, most] of [
      [4, 64, 500, 5000, 1.4],
      [2, 32, 300, 2000, 1.4],
      [6, 200, 1000, 10_000, 1.4],
      [1, 16, 200, 1000, 1.4],
      [16, 96, 500, 1500, 1.4],
    ]) {
      const name = `${workers} workers, a cap of ${concurrency} and a ${timeout} ms timeout`;
      scenario(`${name} lose no item, within ${most}x the ideal`, async (clock) => {
        const options = { concurrency, timeout, count: 100 * workers };
        const { outcomes } = troubledBatch(way, { workers, latency }, options);
        assert.deepEqual(lostOf(await outcomes), []);
        assertWithin(clock.elapsed / (100 * latency), 1, most, "the time");
      });
    }

    for (const [workers, concurrency, queueTimeout] of [
      [8, 48, 2000],
      [4, 64, 1000],
      [16, 128, 3000],
    ]) {
      const name = `${workers} workers, a cap of ${concurrency} and 503s after ${queueTimeout} ms`;
      scenario(`${name} lose no item, within 1.15x the ideal`, async (clock) => {
        const options = { concurrency, count: 100 * workers };
        const { outcomes } = troubledBatch(way, { workers, queueTimeout }, options);
        assert.deepEqual(lostOf(await outcomes), []);
        assertWithin(clock.elapsed / 50_000, 1, 1.15, "the time");
      });
    }

    scenario(
      "after a wave of timeouts, under 8 calls join the work that was abandoned",
      async () => {
        const options = { concurrency: 64, timeout: 3000, count: 200 };
        const { vendor, outcomes, sentIn } = troubledBatch(way, { workers: 2 }, options);
        await sleep(12_000);
        assert.ok(vendor.queued > 0);
        assertWithin(sentIn(3500, 12_000).length, 1, 7, "the number sent");
        await outcomes;
      },
    );

    scenario("when 4 workers become 64, a cap of 64 is in use again within 30 s", async () => {
      const options = { concurrency: 64, count: 6000 };
      const { vendor, limiter, outcomes } = troubledBatch(way, { workers: 4 }, options);
      await sleep(90_000);
      assertWithin(vendor.inFlight, 4, 12, "the number in flight");
      vendor.configure({ workers: 64 });
      await sleep(30_000);
      assert.deepEqual([vendor.inFlight, limiter.stats().concurrency], [64, 64]);
      await outcomes;
    });

    for (const [name, latency] of [
      ["vary 100-fold", () => 100 * 100 ** Math.random()],
      ["grow 10-fold half-way", (request) => (itemOf(request) < 2000 ? 200 : 2000)],
    ]) {
      scenario(
        `latencies that ${name}, with no queue, keep a cap of 32 90% full`,
        async (clock) => {
          const { vendor, outcomes } = troubledBatch(
            way,
            { latency },
            { concurrency: 32, count: 4000 },
          );
          await outcomes;
          const work = vendor.requests.reduce((sum, it) => sum + it.endedAt - it.startedAt, 0);
          assertWithin(work / 32 / clock.elapsed, 0.9, 1, "the share of the cap in use");
        },
      );
    }
  });
}

scenario(
  "an urgent request takes under 2 s, where the full cap would queue for 8",
  async (clock) => {
    const { get } = limitedVendor({ workers: 4, latency: 500 }, { concurrency: 64 });
    const rest = Promise.all(range(1000).map((n) => get(n)));
    await sleep(90_000);
    await get("urgent", { paceline: { priority: 1 } });
    assertWithin(clock.elapsed - 90_000, 500, 2000);
    await rest;
  },
);
