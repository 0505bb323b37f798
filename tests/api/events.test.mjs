import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { httpError, range, scenario } from "../support/scenario.mjs";

scenario("events tell a call's story in order", async () => {
  const events = [];
  const worker = (_item, _index, { attempt }) =>
    attempt === 1 && Promise.reject(httpError(429, { "retry-after": "2" }));
  await mapLimit([0], 1, worker, { idempotent: true, onEvent: (event) => events.push(event) });
  const story = events.filter(({ type }) => type !== "rate");
  assert.partialDeepStrictEqual(story, [
    { type: "attempt", attempt: 1, index: 0, lane: "task" },
    { type: "throttled", status: 429, waitMs: 2000 },
    { type: "pause" },
    { type: "retry", kind: "throttled" },
    { type: "attempt", attempt: 2 },
    { type: "outcome", status: "fulfilled", kind: "ok" },
  ]);
  assert.deepEqual([story.length, new Set(events.map(({ callId }) => callId)).size], [6, 1]);
});

scenario("a batch's observer does not silence the limiter's", async () => {
  const counts = [0, 0];
  const counter = (at) => (event) => (counts[at] += event.type === "outcome");
  await mapLimit(range(3), createLimiter({ concurrency: 1, onEvent: counter(0) }), String, {
    onEvent: counter(1),
  });
  assert.deepEqual(counts, [3, 3]);
});

scenario("an observer that throws or rejects does not damage the batch", async () => {
  const limit = { concurrency: 2, onEvent: () => assert.fail("sync") };
  const onEvent = () => Promise.reject(new Error("async"));
  assert.deepEqual(await mapLimit(range(3), limit, String, { onEvent }), ["0", "1", "2"]);
});

scenario("events carry nothing of a request or an error", async () => {
  const events = [];
  const secret = "sk-secret";
  const fetch = async () => Response.json({ secret }, { status: 429, headers: { secret } });
  const limiter = createLimiter({ concurrency: 1, fetch, onEvent: (event) => events.push(event) });
  await mapSettled([secret], limiter, async () => {
    await limiter.fetch(`http://127.0.0.1/${secret}?key=${secret}`, {
      headers: { authorization: secret },
    });
    throw Object.assign(new Error(secret), { code: secret });
  });
  assert.ok(events.length > 6);
  assert.doesNotMatch(JSON.stringify(events), /secret/);
});
