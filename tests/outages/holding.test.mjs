import assert from "node:assert/strict";
import { describe } from "node:test";
import { createLimiter } from "paceline";
import { mockVendor } from "paceline/testing";
import { assertWithin, failure, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { gapsOf, lostOf, mostSends, troubledBatch, WAYS } from "../support/troubled.mjs";
import { limitedVendor } from "../support/vendor.mjs";

/** 600 items of 500 ms under a cap of 8. */
const WORK = 37_500;

const down = (fault, from, to) => ({ outages: [{ from, to, fault }] });

for (const way of WAYS) {
  describe(way, () => {
    for (const fault of [500, 502, 503, 504, 529, "reset", "refuse", "hang"]) {
      scenario(`a minute of ${fault} loses none of 600 items, nor 15 s more`, async (clock) => {
        const options = { timeout: 4000 };
        const { vendor, outcomes } = troubledBatch(way, down(fault, 10_000, 70_000), options);
        assert.deepEqual(lostOf(await outcomes), []);
        assertWithin(clock.elapsed - WORK - 60_000, -1000, 15_000, "the time lost");
        assertWithin(vendor.count() - 600, 0, 40, "the number of failed sends");
        assertWithin(mostSends(vendor), 1, 3, "the most sends of an item");
        assert.equal(vendor.peak, 8);
      });
    }

    for (const from of [0, 10_000]) {
      for (const quick of [20, 300]) {
        scenario(`504s of ${quick} ms from ${from} ms are not taken for a queue`, async (clock) => {
          const isDown = () => clock.elapsed >= from && clock.elapsed < from + 30_000;
          const latency = () => (isDown() ? quick : 250 + 500 * Math.random());
          const vendor = { latency, ...down(504, from, from + 30_000) };
          assert.deepEqual(lostOf(await troubledBatch(way, vendor).outcomes), []);
          assertWithin(clock.elapsed - WORK - 30_000, -1000, 15_000, "the time lost");
        });
      }
    }

    for (const count of [6, 9]) {
      scenario(`a batch of ${count} outlasts a minute of 502s from its start`, async () => {
        const { outcomes } = troubledBatch(way, down(502, 0, 60_000), { count });
        assert.deepEqual(lostOf(await outcomes), []);
      });
    }

    scenario("one call at a time tests it, at gaps that grow to 8 s and no more", async () => {
      const { outcomes, sentIn } = troubledBatch(way, down(502, 10_000, 250_000));
      await outcomes;
      const gaps = gapsOf(sentIn(12_000, 250_000));
      assertWithin(gaps[0], 500, 1000, "the first gap");
      assertWithin(Math.min(...gaps), 500, 1000, "the shortest gap");
      assertWithin(Math.max(...gaps), 7000, 8500, "the longest gap");
    });

    for (const [length, delay] of [
      [3000, 1500],
      [20_000, 4500],
      [200_000, 8500],
    ]) {
      scenario(`the end of ${length} ms of 502s is noticed within ${delay} ms`, async () => {
        const { outcomes, sentIn } = troubledBatch(way, down(502, 10_000, 10_000 + length));
        await outcomes;
        assert.equal(sentIn(10_000 + length, 10_000 + length + delay)[0]?.status, 200);
      });
    }

    scenario("a cap of 64 is not sent at once on recovery, but is reached in 2 s", async () => {
      const options = { concurrency: 64, count: 2000 };
      const { outcomes, sentIn } = troubledBatch(way, down(502, 5000, 35_000), options);
      await outcomes;
      const after = sentIn(35_000);
      const openAt = (at) => after.filter((it) => it.startedAt <= at && at < it.endedAt).length;
      assertWithin(openAt(after[0].endedAt + 100), 1, 8, "the first wave");
      assert.equal(openAt(after[0].endedAt + 2000), 64);
    });

    for (const concurrency of [1, 2]) {
      for (const fault of [502, "hang"]) {
        scenario(`a cap of ${concurrency} loses no item to a minute of slow ${fault}`, async () => {
          const vendor = { latency: 2000, ...down(fault, 10_000, 70_000) };
          const { outcomes } = troubledBatch(way, vendor, {
            concurrency,
            count: 50,
            timeout: 4000,
          });
          assert.deepEqual(lostOf(await outcomes), []);
        });
      }
    }

    scenario("a provider that is down from the first call loses no item", async () => {
      assert.deepEqual(lostOf(await troubledBatch(way, down(503, 0, 90_000)).outcomes), []);
    });

    scenario("one that goes down for the last 10 items loses none of them", async () => {
      const { outcomes } = troubledBatch(way, down(502, 1500, 90_000), { count: 34 });
      assert.deepEqual(lostOf(await outcomes), []);
    });

    scenario("6 outages of 50 s do not add up to a maxWait of 60 s", async () => {
      const outages = range(6).map((n) => ({
        from: 3000 + n * 65_000,
        to: 53_000 + n * 65_000,
        fault: 502,
      }));
      const { outcomes } = troubledBatch(way, { outages }, { maxWait: 60_000, count: 1500 });
      assert.deepEqual(lostOf(await outcomes), []);
    });

    scenario("an outage of a rate-limited provider loses no item", async () => {
      const vendor = { latency: 50, limits: [{ requests: 20 }], ...down(502, 10_000, 50_000) };
      assert.deepEqual(lostOf(await troubledBatch(way, vendor).outcomes), []);
    });

    for (const fault of [502, 503, "refuse", "hang"]) {
      scenario(`endless ${fault} stops the batch after a maxWait of 2 minutes`, async (clock) => {
        const options = { maxWait: 120_000, timeout: 4000 };
        const outcomes = await troubledBatch(way, down(fault, 10_000), options).outcomes;
        assertWithin(clock.elapsed - 10_000, 120_000, 132_000, "the wait");
        assert.equal(outcomes.filter(({ ok }) => ok).length, 160);
        const skipped = outcomes.filter(({ reason }) => reason?.code === "SKIPPED");
        assertWithin(skipped.length, 390, 440, "the number skipped");
        for (const { kind, reason } of skipped) {
          assert.deepEqual([kind, reason.cause.code], ["transient", "UNAVAILABLE"]);
        }
      });
    }

    scenario("an outage that ends 1 s short of maxWait loses no item", async () => {
      const { outcomes } = troubledBatch(way, down(502, 10_000, 129_000), { maxWait: 120_000 });
      assert.deepEqual(lostOf(await outcomes), []);
    });

    scenario("after UNAVAILABLE, the same limiter finishes the rest once it is back", async () => {
      const { outcomes, run } = troubledBatch(way, down(502, 10_000, 100_000), { maxWait: 30_000 });
      const rest = lostOf(await outcomes);
      await sleep(60_000);
      assert.deepEqual(tally(await run(rest)), { fulfilled: 440 });
    });

    for (const maxWait of [60_000, 300_000]) {
      for (const latency of [100, 500, 5000]) {
        scenario(`bare 429s of ${latency} ms get all of a ${maxWait} ms maxWait`, async (clock) => {
          const vendor = { latency, ...down(429, 10_000) };
          const outcomes = await troubledBatch(way, vendor, { maxWait, count: 1200 }).outcomes;
          assertWithin(clock.elapsed - 10_000, maxWait, 2.5 * maxWait, "the wait");
          const skipped = outcomes.findLast(({ reason }) => reason?.code === "SKIPPED");
          assert.equal(skipped.reason.cause.code, "WAIT_TOO_LONG");
        });
      }
    }

    scenario("bare 429s for 290 s of the default maxWait lose no item", async () => {
      assert.deepEqual(lostOf(await troubledBatch(way, down(429, 10_000, 300_000)).outcomes), []);
    });
  });
}

scenario("40 single requests are all served after a minute of 502s", async () => {
  const { get } = limitedVendor(down(502, 0, 60_000));
  const responses = await Promise.all(range(40).map((n) => get(n)));
  assert.deepEqual(new Set(responses.map(({ status }) => status)), new Set([200]));
});

scenario("after maxWait a new request throws UNAVAILABLE unsent, until its retryAt", async () => {
  const { vendor, get } = limitedVendor(down(502, 0, 31_000), { maxWait: 30_000 });
  await Promise.allSettled(range(40).map((n) => get(n)));
  const sent = vendor.count();
  const { code, retryAt } = await failure(get());
  assert.deepEqual([code, vendor.count()], ["UNAVAILABLE", sent]);
  await sleep(retryAt - Date.now());
  assert.equal((await get()).status, 200);
});

scenario("a totalTimeout of 20 s ends the calls that an outage holds", async (clock) => {
  const { get } = limitedVendor(down(502, 0), { totalTimeout: 20_000 });
  const outcomes = await Promise.allSettled(range(40).map((n) => get(n)));
  assert.deepEqual([tally(outcomes), clock.elapsed], [{ TIMEOUT: 40 }, 20_000]);
});

scenario("an outage at one origin leaves the whole cap to another", async (clock) => {
  const [broken, healthy] = [mockVendor(down(502, 0, 60_000)), mockVendor({ latency: 100 })];
  const fetch = (url, init) => (url.includes("broken") ? broken : healthy).fetch(url, init);
  const limiter = createLimiter({ concurrency: 4, fetch });
  const held = Promise.all(range(40).map(() => limiter.fetch("https://broken.test/")));
  await sleep(10_000);
  await Promise.all(range(40).map(() => limiter.fetch("https://healthy.test/")));
  assertWithin(clock.elapsed - 10_000, 1000, 1100);
  await held;
});

describe("a POST that is not idempotent", () => {
  const unsafe = (vendor, options) =>
    troubledBatch("limiter.fetch", vendor, { idempotent: undefined, ...options });

  for (const maxAttempts of [1, 3]) {
    scenario(`outlasts 2 minutes of refused connections on ${maxAttempts} attempts`, async () => {
      const { vendor, outcomes } = unsafe(down("refuse", 10_000, 130_000), { maxAttempts });
      assert.deepEqual([lostOf(await outcomes), vendor.count()], [[], 600]);
    });
  }

  for (const fault of [500, "reset", "hang"]) {
    scenario(`is never resent after ${fault}, and a minute of that loses under 40`, async () => {
      const { vendor, outcomes } = unsafe(down(fault, 10_000, 70_000), { timeout: 4000 });
      assertWithin(lostOf(await outcomes).length, 8, 39, "the number lost");
      assert.deepEqual([mostSends(vendor), vendor.count()], [1, 600]);
    });
  }

  scenario("is not resent after a refused connection if idempotent is false", async () => {
    const { vendor, get } = limitedVendor(down("refuse", 0, 100), { idempotent: false });
    const error = await failure(get("", { method: "POST" }));
    assert.deepEqual([error.cause.code, vendor.count()], ["ECONNREFUSED", 0]);
  });

  scenario("is not resent by a worker that only throws, which may have done more", async () => {
    const options = { idempotent: undefined, count: 1 };
    const [outcome] = await troubledBatch("thrown errors", down("refuse", 0, 100), options)
      .outcomes;
    assert.deepEqual([outcome.kind, outcome.attempts.length], ["transient", 1]);
  });
});
