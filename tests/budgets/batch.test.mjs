// `budget` as an option of a batch.
import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { mapLimit, mapSettled, mapStream, packed } from "paceline";
import { fileCheckpoint, progressBar } from "paceline/node";
import { memoryCheckpoint } from "paceline/testing";
import { chat, modelBatch, spentAt } from "../support/models.mjs";
import { assertWithin, gauge, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";
import { withoutAsyncContext } from "../support/subprocess.mjs";
import { lostOf } from "../support/troubled.mjs";

/** Each `ask` costs 200 tokens. */
function setUp(limiterOptions, vendorOptions) {
  const { limiter, url, vendor } = modelBatch(
    { outputTokens: 97, ...vendorOptions },
    limiterOptions,
  );
  const ask = async () => (await limiter.fetch(url, chat({ max_tokens: 100 }))).text();
  return { limiter, vendor, ask };
}

const job = (checkpoint, limit) => ({ checkpoint, job: "job", key: String, budget: { limit } });
const reporting = (_item, _index, call) => call.reportUsage(100);

for (const [name, run] of Object.entries({
  "on the same limiter": ({ limiter, ask }, options) =>
    mapSettled(range(500), limiter, ask, options),
  "on another limiter": ({ ask }, options) => mapSettled(range(500), 32, ask, options),
  "in batches inside it": ({ ask }, options) =>
    mapSettled(range(500), 8, () => mapLimit(range(4), 4, ask), options),
  "in steps": ({ ask }, options) =>
    mapSettled(range(500), 32, (_item, _index, call) => call.step("ask", ask), options),
  "in a stream": ({ ask }, options) => Array.fromAsync(mapStream(range(500), 32, ask, options)),
})) {
  scenario(`a batch's budget covers its requests ${name}, and stops it`, async () => {
    const api = setUp();
    const outcomes = await run(api, { budget: { limit: 50_000 } });
    assertWithin(spentAt(api.vendor), 49_500, 50_000);
    assert.ok(
      api.vendor.peak >= 32 && tally(outcomes).SKIPPED > 0,
      JSON.stringify(tally(outcomes)),
    );
    assert.equal(outcomes.at(-1).reason.cause.code, "BUDGET");
  });
}

scenario("a batch that waits for its budget, or has spent it, holds up no other", async (clock) => {
  const { limiter, ask } = setUp();
  const slow = (_item, _index, call) => sleep(20_000).then(() => call.reportUsage(100));
  const capped = mapSettled(range(100), limiter, slow, { budget: { limit: 300 } });
  assert.deepEqual(lostOf(await mapSettled(range(126), limiter, ask)), []);
  assertWithin(clock.elapsed, 2000, 2100);
  assert.equal(tally(await capped).fulfilled, 3);
  await ask();
});

scenario("the limiter's budget and the batch's both hold, each at its own price", async () => {
  const { limiter, ask, vendor } = setUp({ budget: { limit: 5000 } });
  const run = () => mapSettled(range(100), limiter, ask, { budget: { limit: 15, price: () => 1 } });
  await run();
  assert.equal(vendor.count(), 15);
  await run();
  assert.deepEqual([vendor.count(), limiter.stats().spent], [24, 4800]);
});

scenario("a request that passes through two limiters is charged once", async () => {
  const inner = setUp();
  const { ask } = setUp({ fetch: inner.limiter.fetch });
  await mapSettled(range(100), 8, ask, { budget: { limit: 4100 } });
  assert.equal(inner.vendor.count(), 20);
});

scenario(
  "items that failed count in the next run, and a higher limit finishes the job",
  async () => {
    const [{ ask, vendor }, checkpoint] = [setUp(), memoryCheckpoint()];
    const failing = () => ask().then(() => assert.fail("not the shape that was asked for"));
    for (const _ of range(5)) await mapSettled(range(10), 4, failing, job(checkpoint, 5100));
    assert.equal(vendor.count(), 25);
    assert.deepEqual(lostOf(await mapSettled(range(10), 4, ask, job(checkpoint, 7100))), []);
  },
);

scenario("a rerun does not try a call that the last run knew would not fit", async () => {
  const [checkpoint, spent] = [memoryCheckpoint(), []];
  const onProgress = (progress) => progress.state === "ended" && spent.push(progress.spent);
  for (const limit of [450, 450, 500]) {
    await mapSettled(range(10), 4, reporting, { ...job(checkpoint, limit), onProgress });
  }
  assert.deepEqual(spent, [400, 400, 500]);
});

scenario("progress and its summary give what a job has spent, at its own price", async () => {
  const [{ ask }, checkpoint] = [setUp(), memoryCheckpoint()];
  const budget = { limit: 100, price: (it) => (it.inputTokens + it.outputTokens) / 800 };
  // The last run restores every item, and makes no call.
  for (const items of [6, 10, 10]) {
    let [text, spent] = ["", undefined];
    const bar = progressBar({ stream: { write: (more) => (text += more) } });
    const onProgress = (progress) => {
      spent = progress.spent;
      bar(progress);
    };
    await mapLimit(range(items), 4, ask, { ...job(checkpoint), budget, onProgress });
    assert.equal(spent, items / 4);
    assert.ok(text.includes(`Spent of the batch's budget, in all its runs: ${spent}.\n`), text);
  }
});

scenario("packs reserve the cost of their items, and a stop skips the rest", async () => {
  const worker = packed((items) => sleep(10).then(() => items), { size: 10 });
  const outcomes = await mapSettled(range(500), 4, worker, { cost: 1, budget: { limit: 105 } });
  assert.deepEqual([tally(outcomes).fulfilled, outcomes.at(-1).reason.code], [100, "SKIPPED"]);
});

scenario("calls that an abort cuts off count in the next run", async () => {
  const [{ limiter, ask, vendor }, checkpoint] = [setUp(), memoryCheckpoint()];
  for (const _ of range(10)) {
    const controller = new AbortController();
    const options = { ...job(checkpoint, 20_000), signal: controller.signal };
    const run = mapSettled(range(500), limiter, ask, options).catch(() => {});
    await sleep(1500);
    controller.abort();
    await run;
    await sleep(1000);
  }
  assertWithin(vendor.count(), 70, 100);
});

test("a file keeps what was spent apart from its results, and their usage with them", async (t) => {
  const path = scratchPath(t);
  const checkpoint = fileCheckpoint(path, { encode: () => "encoded", decode: () => "decoded" });
  await mapSettled(range(10), 4, reporting, job(checkpoint, 500));
  const outcomes = await mapSettled(range(10), 4, reporting, job(checkpoint, 700));
  assert.deepEqual(
    outcomes.map(({ usage }) => usage?.outputTokens ?? 0),
    [100, 100, 100, 100, 100, 100, 100, 0, 0, 0],
  );
  assert.equal((await Array.fromAsync(checkpoint.results())).length, 7);
  assert.equal(
    JSON.parse(
      readFileSync(path, "utf8")
        .match(/.*"budget".*/g)
        .at(-1),
    ).value.spent,
    700,
  );
});

// The fixture is the first run of the test above.
test("what an earlier release recorded as spent still counts", async (t) => {
  const path = scratchPath(t);
  cpSync(new URL("../fixtures/checkpoint-budget.jsonl", import.meta.url), path);
  const outcomes = await mapSettled(range(10), 4, reporting, job(fileCheckpoint(path), 700));
  assert.deepEqual([tally(outcomes).fulfilled, outcomes[0].usage.outputTokens], [7, 100]);
});

test("a file from before budgets opens whole, and counts from nothing", async (t) => {
  const path = scratchPath(t);
  cpSync(new URL("../fixtures/checkpoint-2.jsonl", import.meta.url), path);
  const checkpoint = fileCheckpoint(path);
  const before = await Array.fromAsync(checkpoint.results());
  const outcomes = await mapSettled(["a", "b"], 1, reporting, job(checkpoint, 100));
  assert.deepEqual(
    outcomes.map(({ ok, usage }) => ok && usage?.outputTokens),
    [100, false],
  );
  assert.deepEqual((await Array.fromAsync(checkpoint.results())).slice(0, -1), before);
});

test("with no async context, it covers the requests that are made through `call`", () => {
  const printed = withoutAsyncContext(`
    const vendor = mockVendor({ latency: 1, outputTokens: 97 });
    const init = ${JSON.stringify(chat({ max_tokens: 100 }))};
    const ask = async (_item, _index, call) =>
      (await call.fetch(vendor.url + "/v1/chat/completions", init)).text();
    const limiter = createLimiter({ concurrency: 8, fetch: vendor.fetch });
    await mapSettled(Array(99).fill(0), limiter, ask, { budget: { limit: 4100 } });
    console.log(vendor.count());`);
  assert.equal(printed, "20");
});

scenario("a slow checkpoint gets one write of the total at a time, and few of them", async () => {
  const [writes, disk] = [[], gauge()];
  const write = ({ part, value }) => part && disk.work(3).then(() => writes.push(value.spent));
  const checkpoint = { open: () => ({ read() {}, write, close() {} }) };
  await mapSettled(
    range(20_000),
    8,
    (...args) => sleep(8).then(() => reporting(...args)),
    job(checkpoint, 1e9),
  );
  assert.deepEqual([writes.at(-1), disk.peak, writes.length < 4000], [2e6, 1, true]);
});

scenario(
  "a record of spending that is no amount stops the batch, and is left as it is",
  async () => {
    for (const value of [
      null,
      12,
      { spent: -1, dearest: 0 },
      { spent: "12", dearest: 0 },
      { spent: 1 },
    ]) {
      const read = (key) => (key.includes("budget") ? { value } : undefined);
      const checkpoint = { open: () => ({ read, write: assert.fail, close() {} }) };
      const run = mapSettled(range(3), 2, () => assert.fail("sent"), job(checkpoint, 100));
      await assert.rejects(run, {
        code: "CHECKPOINT",
        message: /restore the budget: what was spent/,
      });
    }
  },
);

test("a budget that will not do is a TypeError that names its field", async () => {
  await assert.rejects(mapLimit([1], 1, String, { budget: 5 }), /budget must be an object/);
  await assert.rejects(mapLimit([1], 1, String, { budget: {} }), /budget\.limit must be/);
});
