// What a `budget` makes of calls whose cost is not plain from the request.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { chat, modelBatch, spentAt } from "../support/models.mjs";
import { assertWithin, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";

/** A provider that adds 30,000 tokens of its own to a prompt for which `adds` holds. */
function adding(limit, adds) {
  const fetch = async (_url, { body }) => {
    await sleep(100);
    const input_tokens = Math.round(body.length / 4) + (adds(body) ? 30_000 : 0);
    return Response.json({ usage: { input_tokens, output_tokens: 70 } });
  };
  return modelBatch({}, { budget: { limit }, fetch });
}

for (const [name, more] of Object.entries({
  "a stored conversation": { previous_response_id: "resp_1" },
  "a search": { tools: [{ type: "web_search" }] },
  "a file": { input: [{ content: [{ type: "input_file", file_id: "file-1" }] }] },
})) {
  scenario(`calls that bring in ${name} end under the limit`, async () => {
    const { run, limiter } = adding(100_000, (body) => body.includes("long"));
    await run(1, () => ({ max_tokens: 100 }));
    await run(64, () => ({ max_tokens: 100, user: "long", ...more }));
    assertWithin(limiter.stats().spent, 90_000, 100_000);
  });
}

scenario("one short prompt that cost much does not price long ones out", async () => {
  const { run } = adding(5e6, (body) => body.length < 200);
  await run(1, () => ({ words: 1, max_tokens: 100 }));
  assert.deepEqual(lostOf(await run(100, () => ({ words: 5000, max_tokens: 100 }))), []);
});

scenario("a budget that is set late holds the calls that already wait", async () => {
  const { limiter, url, vendor } = modelBatch({ outputTokens: 97 }, { concurrency: 4 });
  const ask = async () => (await limiter.fetch(url, chat())).text();
  const calls = Promise.allSettled(range(200).map(ask));
  await sleep(1500);
  limiter.configure({ budget: { limit: 3000 } });
  await calls;
  assertWithin(limiter.stats().spent, 2500, 3000);
  assert.ok(vendor.count() < 25);
});

scenario("a request's cost does not hide its output limit", async () => {
  const { limiter, url, vendor } = modelBatch({ outputTokens: 1000 }, { budget: { limit: 1e4 } });
  const init = { ...chat({ max_tokens: 1000 }), paceline: { cost: 60 } };
  await Promise.allSettled(range(64).map(async () => (await limiter.fetch(url, init)).text()));
  assertWithin(spentAt(vendor), 8000, 1e4);
});

scenario("a cost counts under a price for input alone", async () => {
  const budget = { limit: 1000, price: ({ inputTokens }) => inputTokens };
  const limiter = createLimiter({ concurrency: 4, budget });
  const outcomes = await mapSettled(range(50), limiter, () => sleep(1), { cost: 100 });
  assert.equal(tally(outcomes).fulfilled, 10);
});

scenario("a task's cost is taken back when a later request accounts for it", async () => {
  const { limiter, url, vendor } = modelBatch({ outputTokens: 97 }, { budget: { limit: 1e5 } });
  const task = async ({ fetch }) => {
    await (await fetch(vendor.url)).text();
    await (await fetch(url, chat())).text();
  };
  await limiter.run(task, { cost: 2000 });
  assert.equal(limiter.stats().spent, 200);
});

scenario("counting tokens is free, and so is a car's model", async () => {
  const fetch = async () => Response.json({ input_tokens: 100 });
  const { limiter, vendor, events } = modelBatch({}, { budget: { limit: 1e5 }, fetch });
  const car = { ...chat(), body: JSON.stringify({ make: "Ford", model: "Focus" }) };
  await (await limiter.fetch(`${vendor.url}/v1/messages/count_tokens`, chat())).text();
  await (await limiter.fetch(`${vendor.url}/cars`, car)).text();
  await sleep(1);
  assert.deepEqual([limiter.stats().spent, events.filter(({ code }) => code)], [0, []]);
});

scenario("tasks that show a budget nothing bring one warning", async () => {
  const { limiter, events } = modelBatch({}, { budget: { limit: 500 } });
  await mapSettled(range(10), limiter, () => sleep(1));
  assert.equal(events.filter(({ code }) => code === "NO_USAGE").length, 1);
});
