// Failures that are no outage.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { assertWithin, failure, range, scenario } from "../support/scenario.mjs";
import { itemOf, lostOf, mostSends, troubledBatch, WAYS } from "../support/troubled.mjs";
import { limitedVendor } from "../support/vendor.mjs";

/** The time that the vendor's requests would take with a cap of 8 always full. */
const busyTime = (vendor) => (vendor.count() * 500) / 8;

const failing = (isBad, status = 500) => ({
  faults: (request) => (isBad(itemOf(request)) ? status : undefined),
});

for (const way of WAYS) {
  describe(way, () => {
    scenario(
      "3% of random 500s hold nothing, and cost under 5% beyond the resends",
      async (clock) => {
        const failures = Array(2000).fill(0);
        // Three in a row would lose an item, by chance alone.
        const faults = (request) =>
          Math.random() < 0.03 && failures[itemOf(request)]++ < 2 ? 500 : undefined;
        const { vendor, events, outcomes } = troubledBatch(way, { faults }, { count: 2000 });
        assert.deepEqual(lostOf(await outcomes), []);
        assert.equal(events.filter(({ type }) => type === "outage").length, 0);
        assertWithin(clock.elapsed / busyTime(vendor), 1, 1.05, "the time");
      },
    );

    scenario("one item that always fails has its 3 attempts, and holds nothing", async (clock) => {
      const { vendor, events, outcomes } = troubledBatch(
        way,
        failing((item) => item === 100),
      );
      assert.deepEqual([lostOf(await outcomes), vendor.count(500)], [[100], 3]);
      assert.equal(events.filter(({ type }) => type === "outage").length, 0);
      assertWithin(clock.elapsed / busyTime(vendor), 1, 1.05, "the time");
    });

    for (const [place, from] of [
      ["at the start", 0],
      ["in the middle", 300],
    ]) {
      scenario(`60 bad items ${place} fail alone, and cost under 20 s`, async (clock) => {
        const bad = range(60).map((n) => from + n);
        const { vendor, outcomes } = troubledBatch(
          way,
          failing((item) => bad.includes(item)),
        );
        assert.deepEqual([lostOf(await outcomes), mostSends(vendor)], [bad, 3]);
        assertWithin(clock.elapsed - busyTime(vendor), 0, 20_000, "the time lost");
      });
    }

    scenario("an item from far ahead is what shows that 200 in a row are bad", async () => {
      const { vendor, outcomes } = troubledBatch(
        way,
        failing((item) => item >= 80 && item < 280),
      );
      await outcomes;
      const items = vendor.requests.map(itemOf);
      assert.ok(items.findIndex((item) => item >= 280) < items.indexOf(120));
    });

    for (const status of [400, 403, 404]) {
      scenario(
        `200 items in a row that get ${status} are sent once, at full speed`,
        async (clock) => {
          const vendorOptions = failing((item) => item >= 100 && item < 300, status);
          const { vendor, outcomes } = troubledBatch(way, vendorOptions);
          assert.deepEqual([lostOf(await outcomes).length, vendor.count()], [200, 600]);
          assert.equal(clock.elapsed, busyTime(vendor));
        },
      );
    }
  });
}

scenario("a lone request that gets 500s ends after 3 sends, within 2.5 s", async (clock) => {
  const { vendor, get } = limitedVendor({ faults: () => 500 });
  assert.deepEqual([(await get()).status, vendor.count()], [500, 3]);
  assertWithin(clock.elapsed, 750, 2500);
});

scenario("a lone request that cannot connect ends after 3 tries, within 2.5 s", async (clock) => {
  const { limiter, get } = limitedVendor({ outages: [{ fault: "refuse" }] });
  assert.equal((await failure(get())).cause.code, "ECONNREFUSED");
  assert.equal(limiter.stats().retries, 2);
  assertWithin(clock.elapsed, 750, 2500);
});
