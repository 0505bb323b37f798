import assert from "node:assert/strict";
import { test } from "node:test";
import { backend, mapLimit, mapSettled } from "paceline";
import { fakeClock, mockVendor, probe } from "paceline/testing";

test("the kit is tried with the backend asked for", () => {
  assert.equal(backend(), process.env.PACELINE_BACKEND || "native");
});

test("probe over real HTTP sees mapLimit peak at exactly 4 of 40", async () => {
  const report = await probe({ n: 40, limit: 4, http: true, log() {} }, (items, vendor) =>
    mapLimit(items, 4, (item) => vendor.call(item)),
  );
  assert.deepEqual(report, { n: 40, limit: 4, peak: 4 });
});

test("a seed repeats a troubled batch to the millisecond, and leaves no timer", async () => {
  async function trace(seed) {
    const clock = fakeClock({ seed });
    try {
      const vendor = mockVendor({
        latency: () => 200 * Math.random(),
        limits: [{ requests: 10 }],
        faults: ({ index }) => ({ 3: 503, 7: "reset", 11: "hang" })[index],
      });
      const items = Array.from({ length: 50 }, (_, item) => item);
      const worker = (item, _index, { signal }) => vendor.call(item, { signal });
      await clock.run(mapSettled(items, 8, worker, { idempotent: true, timeout: 1000 }));
      assert.equal(clock.pendingTimers, 0);
      return vendor.requests.map(({ path, startedAt, status }) => [path, startedAt, status]);
    } finally {
      clock.restore();
    }
  }
  assert.deepEqual(await trace(1), await trace(1));
  assert.notDeepEqual(await trace(1), await trace(2));
});
