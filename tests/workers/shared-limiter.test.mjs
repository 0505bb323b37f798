import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { mockVendor } from "paceline/testing";
import { range, sleep } from "../support/scenario.mjs";
import { serveWorkers } from "../support/workerd.mjs";

const FLAGS = {
  // It is the default at the compatibility date in use.
  "with nodejs_compat": "[]",
  "without nodejs_compat": '["no_nodejs_compat", "no_nodejs_compat_v2"]',
};

for (const [name, flags] of Object.entries(FLAGS)) {
  const hasNode = name.startsWith("with ");

  async function start(t, options) {
    const latency = ({ path }) => (path === "/slow" ? 4000 : 50);
    const vendor = mockVendor({ latency, dialect: "retry-after-ms", ...options });
    const { url, close } = await vendor.listen();
    t.after(close);
    const script = join(import.meta.dirname, "worker.mjs");
    const isolates = { get: `compatibilityFlags = ${flags}` };
    const { get } = await serveWorkers(t, { script, isolates, vendorUrl: url });
    assert.partialDeepStrictEqual(await get("/state"), { backend: "wasm", hasProcess: hasNode });
    const fifty = async (way) => {
      const statuses = await Promise.all(range(50).map(() => get(`/call/${way}/quick`)));
      assert.deepEqual(statuses, range(50).fill(200));
    };
    return { vendor, get, fifty };
  }

  describe(`a module-level limiter of 4 in workerd, ${name}`, {
    timeout: 180_000,
    concurrency: 3,
  }, () => {
    for (const way of ["fetch", "run", "batch", "nested"]) {
      test(`50 requests by ${way} finish at a peak of 4, also after calls were left pending`, async (t) => {
        const { vendor, get, fifty } = await start(t);
        await fifty(way);
        assert.equal(vendor.peak, 4);
        assert.equal(await get(`/leave/${way}/slow`), 4);
        await fifty(way);
        assert.equal(vendor.peak, 4);
        assert.partialDeepStrictEqual(await get("/state"), { running: 0, waiting: 0 });
      });
    }

    test("live slow calls keep their slots for longer than a lease", async (t) => {
      const { vendor, get } = await start(t);
      const slow = range(4).map(() => get("/call/run/slow"));
      while (vendor.inFlight < 4) await sleep(10);
      assert.deepEqual(await Promise.all([...slow, get("/call/run/quick")]), range(5).fill(200));
      assert.equal(vendor.peak, 4);
    });

    test("a 429 that one request sees pauses the others, which wake by themselves", async (t) => {
      const { vendor, get } = await start(t, { faults: [{ status: 429, waitMs: 2500 }] });
      const first = get("/call/fetch/quick");
      while ((await get("/state")).throttled === 0) await sleep(10);
      assert.deepEqual(await Promise.all([first, get("/call/fetch/quick")]), [200, 200]);
      assert.ok(vendor.requests[1].startedAt - vendor.requests[0].endedAt >= 2490);
    });

    test("deadlines abort each request's own I/O, whichever request notices them", async (t) => {
      const { get } = await start(t);
      assert.deepEqual(
        await Promise.all(range(8).map(() => get("/timeout"))),
        range(8).fill("TIMEOUT"),
      );
    });

    test("one request can queue more calls than it may hold timers", async (t) => {
      assert.equal(await (await start(t)).get("/many"), 12_000);
    });

    test("the subrequest limit stops that request's batch, and no other", async (t) => {
      const { get } = await start(t);
      assert.deepEqual(await get("/subrequests"), ["quota", "QUOTA"]);
      assert.equal(await get("/call/run/quick"), 200);
    });

    if (!hasNode) return;
    test("nested tasks find their parent and keep their context", async (t) => {
      const { get } = await start(t);
      const names = range(12).map(String);
      assert.deepEqual(await Promise.all(names.map((name) => get(`/context/${name}`))), names);
    });
  });
}

test("requests share a limiter under a compatibility date before 2024-10-14", async (t) => {
  const vendor = mockVendor({ latency: 50 });
  const { url, close } = await vendor.listen();
  t.after(close);
  const script = join(import.meta.dirname, "worker.mjs");
  const isolates = { get: "compatibilityFlags = []" };
  const { get } = await serveWorkers(t, { script, isolates, vendorUrl: url, date: "2024-01-01" });
  for (const way of ["fetch", "run", "batch", "nested"]) {
    const statuses = await Promise.all(range(20).map(() => get(`/call/${way}/quick`)));
    assert.deepEqual(statuses, range(20).fill(200), way);
  }
  assert.equal(vendor.peak, 4);
});
