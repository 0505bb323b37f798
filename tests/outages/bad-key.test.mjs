import assert from "node:assert/strict";
import { describe } from "node:test";
import { assertWithin, failure, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { itemOf, lostOf, mostSends, troubledBatch, WAYS } from "../support/troubled.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const revoked = (from, to) => ({ outages: [{ from, to, fault: 401 }] });

for (const way of WAYS) {
  describe(way, () => {
    for (const from of [0, 10_000]) {
      scenario(`401s from ${from} ms stop 600 items within 5 s and 24 sends`, async (clock) => {
        const { vendor, outcomes } = troubledBatch(way, revoked(from));
        const { SKIPPED, UNAUTHORIZED = 0 } = tally(await outcomes);
        assertWithin(clock.elapsed - from, 2000, 5000, "the wait");
        assertWithin(vendor.count(401), 6, 24, "the number of 401s");
        // The item whose 401 brings the stop may be given that as its reason.
        assertWithin(SKIPPED + UNAUTHORIZED + vendor.count(), 600, 601, "the number of items");
        assert.equal(mostSends(vendor), 1);
        assertWithin(UNAUTHORIZED, 0, 8, "the number of workers that had begun");
        assert.equal((await outcomes)[400].reason.cause.code, "UNAUTHORIZED");
      });
    }

    scenario("a token that is replaced within a second stops nothing", async () => {
      const { vendor, outcomes } = troubledBatch(way, revoked(10_000, 11_000));
      assert.deepEqual([lostOf(await outcomes).length, vendor.count()], [vendor.count(401), 600]);
    });

    scenario("a 401 for one item in 10 belongs to that item", async () => {
      const faults = (request) => (itemOf(request) % 10 === 0 ? 401 : undefined);
      const { vendor, outcomes } = troubledBatch(way, { faults });
      assert.deepEqual([lostOf(await outcomes).length, vendor.count()], [60, 600]);
    });

    scenario("once the key is valid, the same limiter finishes the rest", async () => {
      const { outcomes, run } = troubledBatch(way, revoked(10_000, 20_000));
      const rest = lostOf(await outcomes);
      await sleep(10_000);
      assert.deepEqual(tally(await run(rest)), { fulfilled: 440 });
    });
  });
}

scenario("after UNAUTHORIZED one request checks at 5 s, 10 s later, and 20 s later", async () => {
  const { vendor, limiter, get } = limitedVendor(revoked(0));
  await Promise.allSettled(range(40).map((n) => get(n)));
  for (const wait of [5000, 10_000, 20_000]) {
    const { code, retryAt } = await failure(get());
    assert.deepEqual([code, limiter.stats().limitedBy], ["UNAUTHORIZED", "unauthorized"]);
    assertWithin(retryAt - Date.now(), wait - 50, wait + 1);
    await sleep(wait);
    const sent = vendor.count();
    await Promise.allSettled(range(10).map((n) => get(n)));
    assert.equal(vendor.count(), sent + 1);
  }
});

scenario("a lone 401 is returned, and the next request is sent at once", async (clock) => {
  const { get } = limitedVendor({ faults: [401] });
  assert.deepEqual([(await get()).status, (await get()).status, clock.elapsed], [401, 200, 20]);
});
