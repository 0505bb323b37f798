import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import {
  failure,
  gauge,
  httpError,
  never,
  range,
  scenario,
  sleep,
  tally,
} from "../support/scenario.mjs";

const reason = new Error("enough");

function abortIn(ms) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(reason), ms);
  return controller.signal;
}

scenario(
  "an abort settles five calls once each, and the four queued never start",
  async (clock) => {
    const { run } = createLimiter({ concurrency: 1 });
    const server = gauge();
    const options = { signal: abortIn(50) };
    const calls = range(5).map(() =>
      failure(run(({ signal }) => server.work(100, signal), options)),
    );
    assert.deepEqual(await Promise.all(calls), range(5).fill(reason));
    assert.deepEqual([server.starts, clock.elapsed], [[0], 50]);
  },
);

scenario("an aborted call that ignores its signal keeps its slot", async () => {
  const { run } = createLimiter({ concurrency: 1 });
  const server = gauge();
  await failure(run(() => server.work(500), { signal: abortIn(50) }));
  await run(() => server.work(1));
  assert.deepEqual(server.starts, [0, 500]);
});

scenario("a signal that has aborted already lets nothing start", async () => {
  const options = { signal: AbortSignal.abort(reason) };
  const unreachable = () => assert.fail("started");
  assert.equal(await failure(mapLimit([1], 1, unreachable, options)), reason);
  assert.equal(await failure(createLimiter({ concurrency: 1 }).run(unreachable, options)), reason);
  assert.deepEqual(tally(await mapSettled([1], 1, unreachable, options)), { SKIPPED: 1 });
});

scenario("a worker that aborts keeps the rest of its wave from starting", async () => {
  const controller = new AbortController();
  const worker = () => controller.abort(reason);
  const outcomes = await mapSettled(range(4), 4, worker, { signal: controller.signal });
  assert.deepEqual(tally(outcomes), { rejected: 1, SKIPPED: 3 });
});

scenario("an abort during backoff makes no further call", async (clock) => {
  let calls = 0;
  const worker = () => {
    calls++;
    throw httpError(503);
  };
  const batch = mapLimit([0], 1, worker, { idempotent: true, signal: abortIn(100) });
  assert.deepEqual([await failure(batch), clock.elapsed], [reason, 100]);
  await sleep(60_000);
  assert.equal(calls, 1);
});

scenario("an aborted mapSettled accounts for every item of an array", async () => {
  const worker = (_item, _index, { signal }) => sleep(100, signal);
  const outcomes = await mapSettled(range(10), 2, worker, { signal: abortIn(150) });
  assert.deepEqual(tally(outcomes), { fulfilled: 2, rejected: 2, SKIPPED: 6 });
  assert.equal(outcomes[2].reason, reason);
  assert.deepEqual(
    [outcomes[9].reason.cause, outcomes[9].attempts, outcomes[9].item],
    [reason, [], 9],
  );
});

scenario("stopSignal starts nothing new and keeps what finishes", async () => {
  const worker = (_item, _index, { signal }) => sleep(100, signal);
  const outcomes = await mapSettled(range(10), 2, worker, { stopSignal: abortIn(150) });
  assert.deepEqual(tally(outcomes), { fulfilled: 4, SKIPPED: 6 });
  assert.equal(outcomes[9].kind, "transient");
});

scenario("stopSignal ends a call that is backing off with its own error", async () => {
  const error = httpError(503);
  const options = { idempotent: true, stopSignal: abortIn(100) };
  const [outcome] = await mapSettled([0], 1, () => Promise.reject(error), options);
  assert.deepEqual(
    [outcome.reason, outcome.kind, outcome.attempts.length],
    [error, "transient", 1],
  );
});

scenario("a stopped mapLimit rejects with what finished", async () => {
  const batch = mapLimit(range(10), 2, () => sleep(100), { stopSignal: abortIn(150) });
  const error = await failure(batch);
  assert.deepEqual([error.code, tally(error.outcomes)], ["STOPPED", { fulfilled: 4, SKIPPED: 6 }]);
});

scenario("a stop that comes when every item has started costs mapLimit nothing", async () => {
  const worker = (item) => sleep(100).then(() => item);
  assert.deepEqual(await mapLimit([1, 2], 2, worker, { stopSignal: abortIn(50) }), [1, 2]);
});

scenario("an abort after a stop still ends the running calls", async (clock) => {
  const options = { stopSignal: abortIn(10), signal: abortIn(20) };
  const worker = (_item, _index, { signal }) => sleep(9000, signal);
  assert.equal(await failure(mapLimit(range(4), 2, worker, options)), reason);
  assert.equal(clock.elapsed, 20);
});

for (const [option, code] of [
  ["stopSignal", "STOPPED"],
  ["signal", "ABORTED"],
]) {
  scenario(`a lazy source cut short by ${option} does not look complete`, async () => {
    async function* source() {
      yield* range(3);
      await never();
    }
    const error = await failure(
      mapSettled(source(), 2, () => sleep(10), { [option]: abortIn(99) }),
    );
    assert.deepEqual(
      [error.code, error.cause, tally(error.outcomes)],
      [code, reason, { fulfilled: 3 }],
    );
  });
}

scenario("5,000 calls that share a signal add one listener, and leave none", async () => {
  const { signal } = new AbortController();
  const limiter = createLimiter({ concurrency: 500 });
  const listeners = () => getEventListeners(signal, "abort").length;
  const [counts, ...more] = await Promise.all([
    mapLimit(range(100), limiter, listeners, { signal }),
    ...range(5000).map(() => limiter.run(listeners, { signal })),
  ]);
  assert.deepEqual([new Set([...counts, ...more]), listeners()], [new Set([1]), 0]);
});

scenario("a limiter's signal counts as well as a call's own", async () => {
  const { run } = createLimiter({ concurrency: 1, signal: abortIn(10) });
  const task = ({ signal }) => sleep(100, signal);
  assert.equal(await failure(run(task, { signal: new AbortController().signal })), reason);
});

scenario("a call that is aborted just after the core chose it does not start", async () => {
  const controller = new AbortController();
  const { run } = createLimiter({
    concurrency: 2,
    requestsPerSecond: 9,
    signal: controller.signal,
  });
  let calls = 0;
  await Promise.allSettled(range(2).map(() => run(() => controller.abort(calls++))));
  assert.equal(calls, 1);
});

scenario("an attempt that fails after stopSignal ends its item at once", async (clock) => {
  const worker = () => sleep(100).then(() => Promise.reject(httpError(503)));
  const [{ attempts }] = await mapSettled([0], 1, worker, {
    idempotent: true,
    stopSignal: abortIn(50),
  });
  assert.deepEqual([attempts.length, clock.elapsed], [1, 100]);
});
