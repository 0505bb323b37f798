import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { mockVendor } from "paceline/testing";
import { spentAt } from "../support/models.mjs";
import { assertWithin } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const CONCURRENCY = 8;
/** The most that a request costs. */
const DEAREST = 303;

/** `run(requests)` runs the job, and kills it as the provider gets that many more requests. */
async function startJob(t, limit) {
  let [child, killAt] = [undefined, Infinity];
  const latency = ({ index }) => {
    if (index === killAt) child.kill("SIGKILL");
    return 10 + (index % 20);
  };
  const vendor = mockVendor({ latency, outputTokens: [100, 200] });
  const { url, close } = await vendor.listen();
  t.after(close);
  const script = join(import.meta.dirname, "spender.mjs");
  const args = [script, scratchPath(t), `${url}/v1/chat/completions`, CONCURRENCY, limit];
  async function run(requests = Infinity) {
    killAt = vendor.count() + requests - 1;
    child = spawn(process.execPath, args, { stdio: "inherit" });
    const [code, signal] = await once(child, "close");
    return signal ?? code;
  }
  return { vendor, run };
}

test("after five kill -9s, the bill is within what was in flight of the limit", async (t) => {
  const [limit, inFlight] = [150_000, 5 * CONCURRENCY * DEAREST];
  const { vendor, run } = await startJob(t, limit);
  for (const requests of [5, 61, 97, 30, 140]) assert.equal(await run(requests), "SIGKILL");
  assert.deepEqual([await run(), await run()], [0, 0]);
  t.diagnostic(`the bill is ${((100 * spentAt(vendor)) / limit).toFixed(1)}% of the limit`);
  assertWithin(spentAt(vendor), limit - inFlight, limit + inFlight);
});

test("a job that always dies before its first answer still comes to a stop", async (t) => {
  const { vendor, run } = await startJob(t, 3000);
  for (let runs = 0; (await run(1)) === "SIGKILL"; runs++) assert.ok(runs < 20);
  assertWithin(spentAt(vendor), 1, 3000);
});
