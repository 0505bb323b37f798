import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { mockVendor } from "paceline/testing";
import { serveWorkers } from "../support/workerd.mjs";

test("on Workers, each request's batch keeps to its own budget on a shared limiter", async (t) => {
  const vendor = mockVendor({ latency: 20, outputTokens: 97 });
  const { url, close } = await vendor.listen();
  t.after(close);
  const script = join(import.meta.dirname, "budget-worker.mjs");
  const { get } = await serveWorkers(t, { script, isolates: { get: "" }, vendorUrl: url });
  assert.deepEqual(await Promise.all([get("/"), get("/"), get("/")]), Array(3).fill([10, 10, 20]));
  assert.equal(vendor.count(), 60);
});
