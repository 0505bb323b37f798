import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { chat, modelBatch } from "../support/models.mjs";
import { range, scenario, sleep } from "../support/scenario.mjs";

const URL = "https://api.test/items";
const get = async (_item, _index, call) => (await call.fetch(URL)).text();
const brief = (limiter) => limiter.running().map((it) => `${it.lane} ${it.key} ${it.waitingFor}`);

scenario(
  "running() follows an item from its request, through the body, to its own code",
  async () => {
    const { fetch } = mockVendor({ latency: 100, stream: { chunks: 2, every: 100 } });
    const limiter = createLimiter({ concurrency: 1, fetch });
    const worker = (...args) => get(...args).then(() => sleep(1000));
    const batch = mapLimit(["a"], limiter, worker, { key: String });
    await sleep(50);
    const [task, request] = limiter.running();
    const common = { key: "a", attempt: 1, ageMs: 50 };
    assert.partialDeepStrictEqual(task, { ...common, lane: "task", waitingFor: "request" });
    assert.partialDeepStrictEqual(request, {
      ...common,
      scope: "https://api.test",
      waitingFor: "answer",
    });
    await sleep(100);
    assert.deepEqual(brief(limiter), ["task a request", "request a body"]);
    await sleep(500);
    assert.deepEqual(brief(limiter), ["task a worker"]);
    await batch;
    assert.deepEqual(limiter.running(), []);
  },
);

scenario("running() lists the oldest first, and not calls that have yet to start", async () => {
  const limiter = createLimiter({ concurrency: 2 });
  const batch = mapLimit([100, 900, 900, 1], limiter, (ms) => sleep(ms));
  await sleep(300);
  assert.partialDeepStrictEqual(limiter.running(), [
    { key: 1, ageMs: 300 },
    { key: 2, ageMs: 200 },
  ]);
  assert.equal(limiter.running().length, 2);
  await batch;
});

scenario("a worker whose request is held shows what holds it", async () => {
  const { fetch } = mockVendor({ faults: [{ status: 429, waitMs: 5000 }] });
  const limiter = createLimiter({ concurrency: 1, fetch });
  const batch = mapLimit([0], limiter, get);
  await sleep(1000);
  assert.deepEqual(brief(limiter), ["task 0 throttled"]);
  await batch;
});

scenario(
  "a key keeps a UUID and loses a credential, and one that throws harms nothing",
  async () => {
    const uuid = "3f2b8c1e-9d4a-4f6b-8a7c-5e1d2c3b4a59";
    const keys = [];
    const onEvent = (event) => event.type === "outcome" && keys.push(event.key);
    const items = [uuid, "https://a.test/?token=hunter22", null];
    const outcomes = await mapSettled(items, 1, String, { key: (it) => it.toString(), onEvent });
    assert.deepEqual(keys, [uuid, "https://a.test/?token=[redacted]", 2]);
    assert.ok(outcomes.every(({ ok }) => ok));
  },
);

scenario("an outcome event divides its call's time between attempts and waiting", async () => {
  const seen = [];
  const onEvent = (event) =>
    event.type === "outcome" && seen.push([event.durationMs, event.queuedMs]);
  const limiter = createLimiter({ concurrency: 1, onEvent });
  await sleep(5000);
  await Promise.all([300, 200].map((ms) => limiter.run(() => sleep(ms))));
  assert.deepEqual(seen, [
    [300, 0],
    [200, 300],
  ]);
});

scenario("the outcomes of a request and of its worker name the model and the item", async () => {
  const { limiter, url } = modelBatch({});
  const seen = [];
  const onEvent = ({ type, lane, key, model }) =>
    type === "outcome" && seen.push([lane, key, model]);
  const worker = async (_item, _index, call) => (await call.fetch(url, chat())).text();
  await mapLimit(["a"], limiter, worker, { key: String, onEvent });
  const { model } = JSON.parse(chat().body);
  assert.deepEqual(seen, [
    ["request", "a", model],
    ["task", "a", model],
  ]);
});

scenario("workerMs leaves out requests, however they overlap and on whatever limiter", async () => {
  const { fetch } = mockVendor({ latency: ({ path }) => Number(path.slice(1)) });
  const [limiter, other] = range(2).map(() => createLimiter({ concurrency: 8, fetch }));
  const read = async (through, ms) => (await through.fetch(`https://api.test/${ms}`)).text();
  await mapLimit(range(4), limiter, async () => {
    await sleep(30);
    await Promise.all([read(limiter, 100), read(limiter, 400)]);
    await read(other, 1000);
    await sleep(20);
  });
  assert.partialDeepStrictEqual(limiter.report(), { workerMs: 200, requestMs: 2000 });
});

scenario("workerMs counts a worker that is still running, and a nested task once", async () => {
  const limiter = createLimiter({ concurrency: 2 });
  const task = limiter.run((call) => call.run(() => sleep(1000)));
  await sleep(600);
  assert.equal(limiter.report().workerMs, 600);
  await task;
  assert.equal(limiter.report().workerMs, 1000);
});
