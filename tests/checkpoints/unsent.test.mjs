// What a run under a new `version` leaves of the old results, when its calls are turned away.
import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, packed } from "paceline";
import { chat } from "../support/models.mjs";
import { range, scenario } from "../support/scenario.mjs";

const ITEMS = range(12);
const never = () => assert.fail("no call was due");
const answering = (status, body) => async () => new Response(body, { status });

async function ask(_item, _index, call) {
  const response = await call.fetch("https://api.invalid/v1/chat", chat({ max_tokens: 100 }));
  if (!response.ok) throw response;
}

async function hiding(...args) {
  await ask(...args).catch((cause) => Promise.reject(new Error("no answer", { cause })));
}

async function refusing() {
  const cause = Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" });
  throw new TypeError("fetch failed", { cause });
}

const spent = { budget: { limit: 1 } };
const CASES = {
  "the batch's budget is spent": { options: spent },
  "the limiter's budget is spent": { limits: spent },
  "the worker wraps the refusal": { options: spent, worker: hiding },
  "the request is a step's": {
    options: spent,
    worker: (item, index, { step }) => step("ask", (call) => ask(item, index, call)),
  },
  "the request is a pack's": {
    options: spent,
    worker: packed((items, call) => ask(items, 0, call), { size: 3 }),
  },
  "the items cost too much to start": { limits: { tokensPerMinute: 5 }, options: { cost: 9 } },
  "an option throws": { options: { priority: never } },
  "the key is wrong": { limits: { fetch: answering(401) } },
  "the quota is spent": {
    limits: { fetch: answering(429, '{"error":{"code":"insufficient_quota"}}') },
  },
  "every call is throttled": { limits: { fetch: answering(429) }, options: { maxAttempts: 2 } },
  "nothing connects": { limits: { fetch: refusing } },
  "nothing connects in two attempts": { limits: { fetch: refusing, maxAttempts: 2 } },
};

/** As a file does, it drops a result when a failure is recorded for its key. */
function forgetful() {
  const rows = new Map();
  const write = (it) => void ("value" in it ? rows.set(it.key, it) : rows.delete(it.key));
  return { open: () => ({ read: (key) => rows.get(key), write, close() {} }) };
}

for (const [name, { limits, options, worker = ask }] of Object.entries(CASES)) {
  scenario(`results of the old version are kept if ${name}`, async () => {
    const job = { checkpoint: forgetful(), job: "job", key: String, version: "1" };
    await mapLimit(ITEMS, 4, (item) => item, job);
    const limiter = createLimiter({ concurrency: 4, fetch: never, ...limits });
    const outcomes = await mapSettled(ITEMS, limiter, worker, { ...job, ...options, version: "2" });
    assert.ok(outcomes.every(({ ok }) => !ok));
    assert.deepEqual(await mapLimit(ITEMS, 4, never, job), ITEMS);
  });
}

scenario("an item with no result to lose has its refusal recorded", async () => {
  const keys = [];
  const write = (record) => void (record.failure && keys.push(record.key));
  const checkpoint = { open: () => ({ read() {}, write, close() {} }) };
  const limiter = createLimiter({ concurrency: 1, fetch: answering(401) });
  await mapSettled([7], limiter, ask, { checkpoint, job: "job", key: String, version: "1" });
  assert.deepEqual(keys, ["7"]);
});
