import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { progressBar } from "paceline/node";
import { chat, modelBatch } from "../support/models.mjs";
import { pooled } from "../support/pool.mjs";
import { httpError, range, scenario, sleep } from "../support/scenario.mjs";

/** The lines that follow the last of the progress. */
async function summary(count, limit, worker, options, terminal) {
  let last = "";
  const stream = { ...terminal, write: (text) => (last = text) };
  await mapSettled(range(count), limit, worker, {
    onProgress: progressBar({ stream }),
    ...options,
  });
  return last.split("\n").slice(1, -1);
}

scenario("a batch at its cap is told to raise it, in a log and on a terminal", async () => {
  process.env.TERM = "xterm";
  const worker = async (item) => {
    await sleep(1000);
    if (item === 3) throw httpError(404);
  };
  for (const terminal of [{}, { isTTY: true }]) {
    assert.deepEqual(await summary(13, 4, worker, {}, terminal), [
      "1 failed: HTTP 404",
      "Time: 75% at the cap, 25% with room to spare.",
      "Calls: all in the workers' own code; no request went through this limiter.",
      "To go faster: raise concurrency above 4, if what the workers use can take more.",
    ]);
  }
});

scenario(
  "a batch at the provider's limit is told the limit, and not to raise its cap",
  async () => {
    const { limiter, url } = modelBatch({ limits: [{ requests: 10 }] });
    const worker = async (_item, _index, call) => (await call.fetch(url, chat())).text();
    const text = (await summary(900, limiter, worker)).join("\n");
    assert.match(text, /^Time: \d\d% at the provider's limit/);
    assert.match(text, /^Limit of http\S+: [\d.]+ calls a second, learned from refusals\.$/m);
    assert.match(text, /^Used: [\d,]+ tokens\.$/m);
    assert.match(text, /a higher cap won't help\.$/);
  },
);

scenario("an outage that the rest of a pool has covered is still told of", async () => {
  const east = { outages: [{ from: 2000, to: 22_000, fault: 503 }] };
  const { limiter, post } = pooled({ east, west: {} }, { idempotent: true });
  const lines = await summary(2000, limiter, async () => (await post()).text());
  assert.match(lines.join("\n"), /^Outages: east for \d\ds\.$/m);
});

scenario("a scope's own cap is named, and its name cannot move the cursor", async () => {
  const limit = { concurrency: 50, perScope: () => ({ concurrency: 2 }) };
  const lines = await summary(20, limit, () => sleep(100), { scope: "a\x1b[2J\nb" });
  assert.match(lines.at(-1), /^To go faster: raise concurrency above 2 for a\ufffd\[2J\ufffdb,/);
});

scenario("a later batch on a limiter says that the figures are not its alone", async () => {
  const limiter = createLimiter({ concurrency: 1 });
  await limiter.run(() => sleep(1000));
  await sleep(8000);
  assert.deepEqual((await summary(1, limiter, () => sleep(1000))).slice(0, 2), [
    "Over all the limiter's 10s, not only this batch:",
    "Time: 100% at the cap.",
  ]);
});

scenario("an empty batch has no summary", async () => {
  assert.deepEqual(await summary(0, 4, () => {}), []);
});
