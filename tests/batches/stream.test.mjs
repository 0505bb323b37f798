import assert from "node:assert/strict";
import { mapStream } from "paceline";
import {
  failure,
  httpError,
  never,
  quotaError,
  range,
  scenario,
  sleep,
  tally,
} from "../support/scenario.mjs";

const indexes = async (stream) => (await Array.fromAsync(stream)).map(({ index }) => index);

/** Counts up for ever, and notes how far it got and whether it was closed. */
function endless() {
  const state = { pulled: 0, closed: false, items: items() };
  async function* items() {
    try {
      for (;;) yield state.pulled++;
    } finally {
      await sleep(1);
      state.closed = true;
    }
  }
  return state;
}

scenario("outcomes come as they finish, or in input order", async () => {
  const worker = (ms) => sleep(ms);
  assert.deepEqual(await indexes(mapStream([30, 10, 20], 3, worker)), [1, 2, 0]);
  assert.deepEqual(await indexes(mapStream([30, 10, 20], 3, worker, { ordered: true })), [0, 1, 2]);
});

scenario("nothing starts until the stream is read", async () => {
  const source = endless();
  const stream = mapStream(source.items, 2, String);
  await sleep(100);
  await stream.return();
  assert.deepEqual([source.pulled, await stream.next()], [0, { value: undefined, done: true }]);
});

for (const ordered of [false, true]) {
  scenario(
    `a slow reader that breaks after 50 bounds the read-ahead (ordered: ${ordered})`,
    async () => {
      const source = endless();
      let read = 0;
      for await (const _ of mapStream(source.items, 10, () => sleep(1), { ordered })) {
        await sleep(100);
        if (++read === 50) break;
      }
      assert.ok(source.pulled <= 70, `pulled ${source.pulled}`);
      assert.ok(source.closed);
    },
  );
}

scenario("a slow item stalls the rest only once the buffer is full", async () => {
  const source = endless();
  const stream = mapStream(source.items, 4, (item) => sleep(item === 0 ? 60_000 : 1), {
    ordered: true,
    buffer: 100,
  });
  assert.equal((await stream.next()).value.index, 0);
  assert.ok(source.pulled > 100 && source.pulled <= 105, `pulled ${source.pulled}`);
  await stream.return();
});

scenario("a last attempt that is held back does not jam an ordered stream", async (clock) => {
  const worker = (item, _index, { attempt }) =>
    item === 0 && attempt < 3 ? Promise.reject(httpError(429, { "retry-after": "1" })) : sleep(10);
  const options = { ordered: true, buffer: 20, idempotent: true };
  assert.deepEqual(await indexes(mapStream(range(100), 4, worker, options)), range(100));
  assert.ok(clock.elapsed < 60_000);
});

scenario("a stream whose source throws yields what it has, then throws", async () => {
  const broken = new Error("source");
  function* source() {
    yield* range(5);
    throw broken;
  }
  const seen = [];
  const read = async () => {
    const worker = (item) => sleep(10).then(() => item === 4 && Promise.reject(new Error("w")));
    for await (const outcome of mapStream(source(), 3, worker)) seen.push(outcome);
  };
  assert.equal(await failure(read()), broken);
  assert.deepEqual(tally(seen), { fulfilled: 4, rejected: 1 });
});

scenario("a stopped stream of a lazy source yields what finishes, then throws", async () => {
  const controller = new AbortController();
  const seen = [];
  const read = async () => {
    const stream = mapStream(range(99).values(), 3, (item) => sleep(10 + item), {
      stopSignal: controller.signal,
    });
    for await (const outcome of stream) controller.abort(seen.push(outcome));
  };
  assert.equal((await failure(read())).code, "STOPPED");
  assert.ok(tally(seen).fulfilled >= 3 && seen.length <= 4);
});

scenario("a stream of an array accounts for every item after a quota stop", async () => {
  const stream = mapStream(range(500), 1, (item) => item === 2 && Promise.reject(quotaError()), {
    ordered: true,
  });
  assert.deepEqual(tally(await Array.fromAsync(stream)), {
    fulfilled: 2,
    rejected: 1,
    SKIPPED: 497,
  });
});

scenario("reads that overlap are answered in order", async () => {
  const stream = mapStream(range(2), 2, (item) => sleep(item + 1));
  const results = await Promise.all(range(4).map(() => stream.next()));
  assert.deepEqual(
    results.map(({ value }) => value?.index),
    [0, 1, undefined, undefined],
  );
});

scenario("leaving does not wait for a source that is stuck", async () => {
  async function* source() {
    yield "only";
    await never();
  }
  const values = [];
  for await (const { value } of mapStream(source(), 2, String)) {
    values.push(value);
    break;
  }
  assert.deepEqual(values, ["only"]);
});

scenario("options for each item take nothing from backpressure", async () => {
  let calls = 0;
  const stream = mapStream(range(5000), 2, () => sleep(calls++), { tenant: String });
  await stream.next();
  await sleep(60_000);
  assert.ok(calls <= 5, `${calls} calls`);
  await stream.return();
});
