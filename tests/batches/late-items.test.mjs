// An item that is on its way from an async source when the batch stops may have left a queue.

import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { mapLimit, mapSettled, mapStream, packed } from "paceline";
import { memoryCheckpoint } from "paceline/testing";
import { failure, never, quotaError, scenario, sleep } from "../support/scenario.mjs";

/** Gives "a" at once and "b" after `delay`, and must be asked for no more. */
async function* queue(delay) {
  yield "a";
  await (delay === Infinity ? never() : sleep(delay));
  yield "b";
  assert.fail("read on after the stop");
}

function after(ms) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), ms);
  return controller.signal;
}

const ends = (outcomes) => outcomes.map(({ item, reason }) => `${item} ${reason?.code ?? "ok"}`);

for (const [name, worker, options] of [
  ["a batch", String, () => ({})],
  ["a batch of packs", packed((items) => items, { size: 8 }), () => ({})],
  ["a recorded batch", String, () => ({ checkpoint: memoryCheckpoint(), job: "j", key: String })],
]) {
  scenario(`${name} skips an item that comes 1 s after its stop`, async (clock) => {
    for (const map of [mapSettled, mapLimit]) {
      const error = await failure(
        map(queue(1500), 2, worker, { ...options(), stopSignal: after(500) }),
      );
      assert.deepEqual([error.code, ends(error.outcomes)], ["STOPPED", ["a ok", "b SKIPPED"]]);
    }
    assert.equal(clock.elapsed, 3000);
  });
}

scenario("a stream that a quota has stopped yields the late item before it throws", async () => {
  const seen = [];
  const read = async () => {
    const worker = () => sleep(10).then(() => Promise.reject(quotaError()));
    for await (const outcome of mapStream(queue(1000), 2, worker)) seen.push(outcome);
  };
  assert.equal((await failure(read())).code, "QUOTA");
  assert.equal(ends(seen)[1], "b SKIPPED");
});

scenario("an item is skipped however late, while a call is still running", async () => {
  const work = mapSettled(queue(30_000), 2, () => sleep(60_000), { stopSignal: after(500) });
  assert.deepEqual(ends((await failure(work)).outcomes), ["a ok", "b SKIPPED"]);
});

for (const [option, wait] of [
  ["stopSignal", 2000],
  ["signal", 0],
]) {
  scenario(`a source that never answers delays a ${option} by ${wait} ms`, async (clock) => {
    const error = await failure(mapSettled(queue(Infinity), 2, String, { [option]: after(500) }));
    assert.deepEqual([ends(error.outcomes), clock.elapsed], [["a ok"], 500 + wait]);
  });

  scenario(
    `an item that comes after a ${option} has ended its batch is handed on`,
    async (_, t) => {
      const [events, warn] = [[], t.mock.method(console, "warn", () => {})];
      for (const onEvent of [(event) => events.push(event), undefined]) {
        await failure(mapSettled(queue(9000), 2, String, { [option]: after(500), onEvent }));
        await sleep(9000);
      }
      const { code, item, index } = events.at(-1);
      assert.deepEqual([code, item, index, warn.mock.callCount()], ["LATE_ITEM", "b", 1, 1]);
      assert.match(warn.mock.calls[0].arguments[0], /item 1 came from its source after/);
    },
  );
}

scenario("an abort ends the wait that a stop has begun", async (clock) => {
  const options = { stopSignal: after(500), signal: after(700) };
  await failure(mapSettled(queue(Infinity), 2, String, options));
  assert.equal(clock.elapsed, 700);
});

scenario("a source that ends when it is closed delays no stop", async (clock) => {
  await failure(mapSettled(on(new EventEmitter(), "job"), 2, String, { stopSignal: after(500) }));
  assert.equal(clock.elapsed, 500);
});
