import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { range, scenario } from "../support/scenario.mjs";

/** 80 workers that each have a request served, and then call `after`. */
async function job(after, options) {
  const vendor = mockVendor({ latency: 50 });
  const limiter = createLimiter({ concurrency: 8, fetch: vendor.fetch });
  const worker = async (_item, _index, call) => after(await (await call.fetch(vendor.url)).text());
  const outcomes = await mapSettled(range(80), limiter, worker, { idempotent: true, ...options });
  return { sent: vendor.count(), done: outcomes.filter(({ ok }) => ok).length };
}

scenario(
  "an answer that the worker rejects is paid for 5 times at most, even if all are",
  async () => {
    const verdict = (error) => (error instanceof SyntaxError ? "transient" : undefined);
    const { sent, done } = await job(() => JSON.parse("Sure!"), { verdict });
    assert.ok(sent >= 240 && sent <= 400, `${sent} sent`);
    assert.equal(done, 0);
  },
);

scenario("a second service that is down for 40 s is still waited for", async () => {
  const refused = Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" });
  const { done } = await job(() => performance.now() < 40_000 && Promise.reject(refused));
  assert.equal(done, 80);
});
