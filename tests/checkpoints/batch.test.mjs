import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import { createLimiter, mapLimit, mapSettled, mapStream, PacelineError } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { fakeClock } from "paceline/testing";
import { scratchPath } from "../support/scratch.mjs";

const range = (n) => Array.from({ length: n }, (_, index) => index);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const named = (checkpoint, more) => ({ checkpoint, job: "job", key: (id) => `id-${id}`, ...more });
const never = () => assert.fail("no call was due");

async function collect(stream) {
  const outcomes = [];
  for await (const outcome of stream) outcomes.push(outcome);
  return outcomes;
}

/** Each way to run a batch, as a function that gives its values in input order. */
const WAYS = {
  mapLimit,
  mapSettled: async (...batch) => (await mapSettled(...batch)).map(({ value }) => value),
  mapStream: async (...batch) => {
    const outcomes = await collect(mapStream(...batch));
    return outcomes.sort((a, b) => a.index - b.index).map(({ value }) => value);
  },
  "an ordered mapStream": async (items, limit, worker, options) => {
    const stream = mapStream(items, limit, worker, { ...options, ordered: true });
    return (await collect(stream)).map(({ value }) => value);
  },
};

/** A checkpoint in memory, whose methods first await the hooks of the same name. */
function table(done = [], hooks = {}) {
  const values = new Map(done.map((id) => [`id-${id}`, { value: `stored ${id}` }]));
  const log = [];
  const after = (hook, action) => (input) =>
    hook ? Promise.resolve(hook(input)).then(() => action(input)) : action(input);
  const opened = {
    read: after(hooks.read, (key) => values.get(key)),
    write: after(hooks.write, (record) => {
      log.push(record.key);
      if ("value" in record) values.set(record.key, { value: record.value });
    }),
    close: after(hooks.close, () => void log.push("close")),
  };
  return { log, open: after(hooks.open, () => opened) };
}

function isCheckpointError(message) {
  return (error) => {
    assert.ok(error instanceof PacelineError, error);
    assert.equal(error.code, "CHECKPOINT");
    assert.match(error.message, message);
    return true;
  };
}

for (const [way, run] of Object.entries(WAYS)) {
  test(`${way} restores finished keys, whatever their order, and runs the rest`, async (t) => {
    const options = named(fileCheckpoint(scratchPath(t)));
    const calls = [];
    const worker = async (id) => {
      calls.push(id);
      return id === 3 ? undefined : new Date(id);
    };
    await run([3, 1], 2, worker, options);
    const values = await run([0, 1, 2, 3], 2, worker, options);
    assert.deepEqual(values, [new Date(0), new Date(1), new Date(2), undefined]);
    assert.deepEqual(await run([0, 1, 2, 3], 2, never, options), values);
    assert.deepEqual(calls, [3, 1, 0, 2]);
  });

  test(`${way} works with an asynchronous store and source, and closes it last`, async () => {
    const store = table([0, 2, 5], { open: turn, read: turn, write: turn, close: turn });
    async function* source() {
      yield* range(6);
    }
    const values = await run(source(), 2, (id) => id, named(store));
    assert.deepEqual(values, ["stored 0", 1, "stored 2", 3, 4, "stored 5"]);
    assert.deepEqual(store.log, ["id-1", "id-3", "id-4", "close"]);
  });

  test(`${way} restores 200,000 items in a row`, async () => {
    const values = await run(range(200_000), 4, never, named(table(range(200_000))));
    assert.equal(values.length, 200_000);
    assert.equal(values.at(-1), "stored 199999");
  });

  test(`${way} closes the checkpoint of an empty batch`, async () => {
    const store = table();
    assert.deepEqual(await run([], 4, never, named(store)), []);
    assert.deepEqual(store.log, ["close"]);
  });

  test(`${way} makes no call when the checkpoint is another job's`, async (t) => {
    const checkpoint = fileCheckpoint(scratchPath(t));
    await run([1], 1, (id) => id, named(checkpoint));
    const other = run([1, 2], 1, never, named(checkpoint, { job: "other" }));
    await assert.rejects(other, isCheckpointError(/belongs to job "job", not "other"/));
  });

  test(`${way} fails when its very last write, or the close, fails`, async () => {
    const full = () => Promise.reject(new Error("disk full"));
    for (const hooks of [{ write: full }, { close: full }]) {
      const batch = run([1], 1, (id) => id, named(table([], hooks)));
      await assert.rejects(batch, isCheckpointError(/disk full/));
    }
  });

  test(`${way} refuses a duplicate key, and never gives one item another's value`, async () => {
    for (const items of [[1, 2, 1], [1, 2, 1].values()]) {
      const calls = [];
      const batch = run(items, 1, (id) => calls.push(id), named(table()));
      await assert.rejects(batch, isCheckpointError(/duplicate key "id-1".*item 2/));
      assert.ok(calls.length <= 2);
    }
  });
}

test("a checkpoint needs a job and a key, and must be a checkpoint", async () => {
  const checkpoint = table([], { open: never });
  for (const [options, message] of [
    [{ checkpoint, job: "job" }, /checkpoint.*key/],
    [{ checkpoint, key: String }, /checkpoint.*job/],
    [named("run.jsonl"), /checkpoint must be .*fileCheckpoint.*"run.jsonl"/],
  ]) {
    await assert.rejects(async () => mapLimit([1], 1, never, options), {
      name: "TypeError",
      message,
    });
  }
});

test("a slot is not reused, by any batch, until its record is written", async (t) => {
  const clock = fakeClock();
  t.after(clock.restore);
  const limiter = createLimiter({ concurrency: 2 });
  const starts = [];
  const start = () => starts.push(clock.elapsed);
  const batch = mapLimit(range(4), limiter, start, named(table([], { write: () => sleep(100) })));
  await clock.advance(50);
  await clock.run(Promise.all([batch, limiter.run(start)]));
  assert.deepEqual(starts, [0, 0, 100, 100, 100]);
});

test("a restored outcome is fulfilled and ok, with no attempts", async () => {
  const [outcome] = await mapSettled([7], 1, never, named(table([7])));
  assert.deepEqual(
    { ...outcome, attempts: outcome.attempts },
    {
      ok: true,
      status: "fulfilled",
      value: "stored 7",
      item: 7,
      index: 0,
      kind: "ok",
      attempts: [],
    },
  );
});

test("a mapLimit that fails has recorded its running calls by the time it rejects", async (t) => {
  const clock = fakeClock();
  t.after(clock.restore);
  const store = table();
  const worker = (id) => (id === 1 ? Promise.reject(new Error("no")) : sleep(100));
  await assert.rejects(clock.run(mapLimit(range(9), 3, worker, named(store))), /^Error: no$/);
  assert.deepEqual(store.log, ["id-1", "id-0", "id-2", "close"]);
});

test("an abort keeps what finished, makes no dead letters and frees the file", async (t) => {
  const path = scratchPath(t);
  const checkpoint = fileCheckpoint(path);
  const abort = new AbortController();
  const worker = (id) => {
    if (id < 3) return "first";
    setImmediate(() => abort.abort(new Error("enough")));
    return new Promise(() => {});
  };
  const batch = mapLimit(range(6), 2, worker, named(checkpoint, { signal: abort.signal }));
  await assert.rejects(batch, /enough/);
  assert.equal(existsSync(`${path}.lock`), false);
  assert.deepEqual(await checkpoint.deadLetters(), []);
  const values = await mapLimit(range(4), 2, () => "second", named(checkpoint));
  assert.deepEqual(values, ["first", "first", "first", "second"]);
});

test("an abort while the checkpoint opens makes no call and closes it", async () => {
  const abort = new AbortController();
  const store = table([], { open: () => turn().then(() => abort.abort(new Error("enough"))) });
  await assert.rejects(mapLimit([1], 1, never, named(store, { signal: abort.signal })), /enough/);
  assert.deepEqual(store.log, ["close"]);
});

test("a graceful stop repeats no call", async (t) => {
  const checkpoint = fileCheckpoint(scratchPath(t));
  const calls = [];
  let outcomes;
  do {
    const stop = new AbortController();
    const worker = async (id) => {
      if (calls.push(id) % 17 === 0) stop.abort();
      await sleep(id % 3);
      return id;
    };
    outcomes = await mapSettled(
      range(100),
      8,
      worker,
      named(checkpoint, { stopSignal: stop.signal }),
    );
    assert.deepEqual(await checkpoint.deadLetters(), []);
  } while (outcomes.some(({ status }) => status === "rejected"));
  assert.deepEqual(
    calls.toSorted((a, b) => a - b),
    range(100),
  );
  assert.deepEqual(
    outcomes.map(({ value }) => value),
    range(100),
  );
});

test("breaking out of a stream records its running calls and frees the file", async (t) => {
  const options = named(fileCheckpoint(scratchPath(t)));
  const calls = [];
  const worker = (id) => sleep(calls.push(id) % 5);
  for await (const _ of mapStream(range(20), 4, worker, options)) break;
  await mapLimit(range(20), 4, worker, options);
  assert.deepEqual(
    calls.toSorted((a, b) => a - b),
    range(20),
  );
});

test("a stream reads restored items no faster than its consumer takes them", async () => {
  let pulled = 0;
  function* endless() {
    for (;;) yield pulled++;
  }
  const checkpoint = { open: () => ({ read: () => ({ value: 1 }), write: never, close() {} }) };
  for await (const { index } of mapStream(endless(), 4, never, named(checkpoint))) {
    await turn();
    if (index === 20) break;
  }
  assert.ok(pulled < 5_000, `${pulled} were pulled`);
});

test("a failed write stops the batch, and the error carries the finished work", async () => {
  const cause = new Error("ENOSPC: no space left on device");
  const store = table([], { write: ({ key }) => key === "id-3" && Promise.reject(cause) });
  const calls = [];
  const worker = (id) => turn(calls.push(id) && id);
  await assert.rejects(mapSettled(range(50), 2, worker, named(store)), (error) => {
    isCheckpointError(/"id-3".*ENOSPC/)(error);
    assert.equal(error.cause, cause);
    const finished = error.outcomes.filter(({ status }) => status === "fulfilled");
    assert.deepEqual(
      finished.map(({ value }) => value),
      calls,
    );
    return true;
  });
  assert.ok(calls.length <= 6, `${calls.length} calls`);
  assert.equal(store.log.at(-1), "close");
});

test("a value that cannot be stored stops the batch at once, naming its key", async (t) => {
  let calls = 0;
  const worker = () => new Response(String(calls++));
  const batch = mapLimit(range(50), 1, worker, named(fileCheckpoint(scratchPath(t))));
  await assert.rejects(batch, isCheckpointError(/"id-0".*instance of Response/));
  assert.equal(calls, 1);
});

test("a lazy source is closed when an item has no key, and its finished work is kept", async () => {
  let isClosed = false;
  function* source() {
    try {
      yield* [{ id: 1 }, {}, { id: 3 }];
    } finally {
      isClosed = true;
    }
  }
  const batch = mapSettled(source(), 1, () => "ran", named(table(), { key: ({ id }) => id }));
  await assert.rejects(batch, isCheckpointError(/the key of item 1 must be .*undefined/));
  assert.equal((await batch.catch(({ outcomes }) => outcomes))[0].value, "ran");
  assert.ok(isClosed);
});

test("an item is recorded under the key it had before its worker changed it", async () => {
  const store = table();
  await mapLimit([{ id: 1 }], 1, (item) => item.id++, named(store, { key: ({ id }) => id }));
  assert.deepEqual(store.log, ["1", "close"]);
});

test("an aborted batch gives a checkpoint that hangs 5 s, and no more", async (t) => {
  const clock = fakeClock();
  t.after(clock.restore);
  for (const method of ["open", "read", "write", "close"]) {
    const began = clock.elapsed;
    const store = table([], { [method]: () => new Promise(() => {}) });
    const batch = mapLimit([1, 2], 1, String, named(store, { signal: AbortSignal.timeout(100) }));
    await assert.rejects(clock.run(batch), { name: "TimeoutError" }, method);
    assert.equal(clock.elapsed - began, 5_100);
  }
});

test("a timed-out call is a dead letter, and keeps its slot until it settles", async (t) => {
  const clock = fakeClock();
  t.after(clock.restore);
  const store = table();
  const starts = [];
  const worker = () => sleep(starts.push(clock.elapsed) && 300);
  await clock.run(mapSettled([1, 2], 1, worker, named(store, { timeout: 100 })));
  assert.deepEqual(starts, [0, 300]);
  assert.deepEqual(store.log, ["id-1", "id-2", "close"]);
});

test("checkpointed batches nest on one limiter without deadlock", async () => {
  const store = () => named(table([], { write: turn }));
  const inner = (_id, _index, call) => mapLimit(range(3), call, (id) => turn(id), store());
  assert.deepEqual(await mapLimit(range(3), 1, inner, store()), Array(3).fill(range(3)));
});

test("a failed read stops the batch instead of running the item again", async () => {
  const store = table([], { read: () => Promise.reject(new Error("gone")) });
  await assert.rejects(mapLimit([1, 2], 1, never, named(store)), isCheckpointError(/gone/));
  assert.deepEqual(store.log, ["close"]);
});

test("an item that a stop finds being looked up is skipped, not lost", async () => {
  const stop = new AbortController();
  const store = table([], { read: () => turn().then(() => stop.abort()) });
  const batch = mapSettled([1, 2].values(), 1, never, named(store, { stopSignal: stop.signal }));
  const { outcomes } = await batch.catch((error) => error);
  assert.deepEqual(
    outcomes.map(({ item, reason }) => [item, reason.code]),
    [[1, "SKIPPED"]],
  );
});
