// Failures that are no outage.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { assertWithin, failure, range, scenario } from "../support/scenario.mjs";
import { itemOf, lostOf, troubledBatch, WAYS } from "../support/troubled.mjs";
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
        const faults = () => (Math.random() < 0.03 ? 500 : undefined);
        const { vendor, events, outcomes } = troubledBatch(way, { faults }, { count: 2000 });
        assert.deepEqual(lostOf(await outcomes), []);
        assert.equal(events.filter(({ type }) => type === "outage").length, 0);
        assertWithin(clock.elapsed / busyTime(vendor), 1, 1.05, "the time");
      },
    );

    scenario(
      "one item that always fails is sent 3 to 5 times, and holds nothing",
      async (clock) => {
        const { vendor, events, outcomes } = troubledBatch(
          way,
          failing((item) => item === 100),
        );
        assert.deepEqual(lostOf(await outcomes), [100]);
        assertWithin(vendor.count(500), 3, 5, "its sends");
        assert.equal(events.filter(({ type }) => type === "outage").length, 0);
        assertWithin(clock.elapsed / busyTime(vendor), 1, 1.05, "the time");
      },
    );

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
        assert.deepEqual(lostOf(await outcomes), bad);
        assertWithin(vendor.count(500) / bad.length, 3, 5, "the sends of each");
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

scenario("a lone request that gets 500s ends after 10 to 30 s, and 8 sends", async (clock) => {
  const { vendor, get } = limitedVendor({ faults: () => 500 });
  assert.equal((await get()).status, 500);
  assertWithin(vendor.count(), 3, 8, "its sends");
  assertWithin(clock.elapsed, 10_000, 30_000);
});

scenario("three bad items at the end of a page cost the later pages nothing", async (clock) => {
  const isBad = (item) => item >= 97 && item < 100;
  const { run, outcomes } = troubledBatch(WAYS[0], failing(isBad), { count: 100 });
  assert.deepEqual(lostOf(await outcomes), [97, 98, 99]);
  assertWithin(clock.elapsed, 0, 60_000);
  assert.deepEqual(lostOf(await run(range(900).map((n) => n + 100))), []);
});

scenario("a lone request that cannot connect ends after one to two minutes", async (clock) => {
  const { get } = limitedVendor({ outages: [{ fault: "refuse" }] });
  assert.equal((await failure(get())).cause.code, "ECONNREFUSED");
  assertWithin(clock.elapsed, 60_000, 120_000);
});

scenario("with maxAttempts: 3 it ends after 3 tries, within 2.5 s", async (clock) => {
  const { limiter, get } = limitedVendor({ outages: [{ fault: "refuse" }] }, { maxAttempts: 3 });
  assert.equal((await failure(get())).cause.code, "ECONNREFUSED");
  assert.equal(limiter.stats().retries, 2);
  assertWithin(clock.elapsed, 750, 2500);
});
