// Pollers and queue consumers start each round from inside the last, and run for months.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit, mapStream } from "paceline";
import { collectGarbage } from "../support/garbage.mjs";
import { failure, range, scenario, sleep } from "../support/scenario.mjs";
import { table } from "../support/table.mjs";

const ROUNDS = 200;
let requests = 0;
const nextTurn = () => new Promise(setImmediate);

/** Each runs `work` as one round, in such a way that the library holds it while that lasts. */
const WAYS = {
  run: (limiter, work) => limiter.run(work),
  "run with a listener": (limiter, work) => limiter.run(work, { onEvent: () => work }),
  "a child": (limiter, work) => limiter.run((call) => call.run(work)),
  "a step": (limiter, work) => limiter.run((call) => call.step("round", work)),
  "a batch": (limiter, work) => mapLimit([work], limiter, (work) => work()),
  "a batch with options for each item": (limiter, work) =>
    mapLimit([work], limiter, (work) => work(), { priority: () => 1 }),
  "a batch on a number": (_, work) => mapLimit([work], 2, (work) => work(), { idempotent: true }),
  "a batch with progress and a checkpoint": (limiter, work) =>
    mapLimit([work], limiter, (work) => work(), {
      onProgress() {},
      checkpoint: table(),
      job: "job",
      key: () => 1,
    }),
  "a stream": (limiter, work) => Array.fromAsync(mapStream([work], limiter, (work) => work())),
  "a request": (limiter, work) => limiter.fetch(`http://a.invalid/${requests++}`, { work }),
  with: (limiter, work) =>
    limiter.with({ onEvent: () => work, signal: new AbortController().signal }, async () => work()),
};

const SCHEDULES = {
  "from a timer": (next) => void setImmediate(next),
  "before it ends": (next) => nextTurn().then(() => void next()),
};

for (const [way, start] of Object.entries(WAYS)) {
  for (const [when, schedule] of Object.entries(SCHEDULES)) {
    // A block that is still open counts in full, and a mock is not meant to call its own limiter.
    if (["with", "a request"].includes(way) && when === "before it ends") continue;
    test(`${way} that starts the next round ${when} keeps no old round`, async () => {
      const fetch = async (_url, { work }) => new Response(await work());
      const [limiter, rounds] = [createLimiter({ concurrency: 4, fetch }), []];
      const kept = await new Promise((resolve) => {
        const count = () => resolve(rounds.filter((round) => round.deref()).length);
        function next() {
          const work = () =>
            rounds.length < ROUNDS
              ? schedule(next)
              : collectGarbage().then(collectGarbage).then(count);
          rounds.push(new WeakRef(work));
          start(limiter, work);
        }
        next();
      });
      assert.ok(kept <= 12, `${kept} rounds kept`);
    });
  }
}

scenario(
  "a round's with replaces the signal of the last, and keeps its other options",
  async () => {
    const [limiter, first, scopes] = [createLimiter({ concurrency: 1 }), new AbortController(), []];
    const onEvent = ({ type, scope }) => type === "attempt" && scopes.push(scope);
    const round = () =>
      limiter.with({ signal: new AbortController().signal }, () => limiter.run(() => 1));
    let later;
    await limiter.with({ signal: first.signal, scope: "poll", onEvent }, async () => {
      first.abort();
      assert.equal(await failure(sleep(1).then(round)), first.signal.reason);
      later = sleep(10).then(round);
    });
    assert.deepEqual([await later, scopes], [1, ["poll"]]);
  },
);

scenario("a task that outlives its parent is still inside its grandparent", async () => {
  const { run } = createLimiter({ concurrency: 1 });
  const values = await run(async () => {
    const { late } = await run(() => ({
      late: sleep(10).then(() => Promise.all(range(2).map((n) => run(() => n)))),
    }));
    return late;
  });
  assert.deepEqual(values, [0, 1]);
});
