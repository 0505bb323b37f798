// What paceline promises on a test runner's own fake timers. Each check is given `advance(ms)`.
const assert = require("node:assert/strict");
const { backend, createLimiter, mapSettled } = require("paceline");
const { mockVendor } = require("paceline/testing");

const HOUR = 3_600_000;

/** Lets a check see that a promise is still pending, and fail rather than hang on one that is. */
function watch(promise) {
  const state = { settled: false };
  promise.then(
    (value) => Object.assign(state, { settled: true, value }),
    (error) => Object.assign(state, { settled: true, error }),
  );
  return state;
}

module.exports = Object.entries({
  async "the backend asked for is in use"() {
    assert.equal(backend(), process.env.PACELINE_BACKEND || "native");
  },

  async "a deadline of 5 s passes at 5 s"(advance) {
    const vendor = mockVendor({ faults: ["hang"] });
    const limiter = createLimiter({ concurrency: 1, timeout: 5000 });
    const call = watch(limiter.run(({ signal }) => vendor.call(0, { signal })));
    await advance(4990);
    assert.equal(call.settled, false);
    await advance(20);
    assert.equal(call.error?.code, "TIMEOUT");
    assert.equal(vendor.inFlight, 0);
  },

  async "a 503 is sent again only once time has moved, and 3 times in all"(advance) {
    const vendor = mockVendor({ latency: 0, faults: () => 503 });
    const batch = watch(
      mapSettled([0], 1, (id) => vendor.call(id), { idempotent: true, maxAttempts: 3 }),
    );
    await advance(0);
    assert.equal(vendor.count(), 1);
    await advance(HOUR);
    assert.deepEqual([vendor.count(), batch.value?.[0].kind], [3, "transient"]);
  },

  async "a Retry-After of 30 s holds every call for 30 s"(advance) {
    const vendor = mockVendor({ faults: [{ status: 429, waitMs: 30_000 }] });
    const limiter = createLimiter({ concurrency: 1, fetch: vendor.fetch });
    const calls = watch(Promise.all([0, 1, 2].map((id) => limiter.fetch(`${vendor.url}/${id}`))));
    await advance(30_000);
    assert.equal(vendor.count(), 1);
    await advance(60_000);
    assert.deepEqual(
      calls.value?.map(({ status }) => status),
      [200, 200, 200],
    );
  },
});
