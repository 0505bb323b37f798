import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { fileCheckpoint } from "paceline/node";
import {
  assertWithin,
  failure,
  gauge,
  httpError,
  range,
  scenario,
  sleep,
} from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";
import { table } from "../support/table.mjs";

const named = (checkpoint, more) => ({ checkpoint, job: "job", key: ({ id }) => id, ...more });

/** Runs two steps for each item, and gives those that ran. */
async function twoSteps(items, options, isBroken = () => false) {
  const ran = [];
  const outcomes = await mapSettled(
    items,
    2,
    async ({ id }, _index, { step }) => {
      const at = await step("first", () => new Date(ran.push(`first ${id}`)));
      return step("second", () => {
        ran.push(`second ${id}`);
        if (isBroken(id)) throw httpError(400);
        return at instanceof Date;
      });
    },
    options,
  );
  return { ran: ran.sort(), outcomes };
}

scenario("a step is retried alone, by its own options", async () => {
  const ran = [];
  const verdict = (error) => (error instanceof SyntaxError ? "transient" : undefined);
  const [outcome] = await mapSettled([1], 1, async (_item, _index, call) => {
    await call.step("paid", () => ran.push("paid"));
    const ask = ({ attempt }) => JSON.parse(ran.push("ask") && attempt < 3 ? "{" : "7");
    return call.step("ask", ask, { idempotent: true, verdict });
  });
  assert.deepEqual([outcome.value, outcome.attempts.length], [7, 1]);
  assert.deepEqual(ran, ["paid", "ask", "ask", "ask"]);
});

for (const [name, run] of Object.entries({
  "an item": (task, options) => mapLimit([1], 1, (_item, _index, call) => task(call), options),
  "a task": (task, options) => createLimiter({ concurrency: 1 }).run(task, options),
})) {
  scenario(`${name} that is retried keeps the steps that are done or still running`, async () => {
    const ran = [];
    await run(
      async (call) => {
        assert.equal(await call.step("done", () => void ran.push("done")), undefined);
        const slow = call.step("slow", () => sleep(60_000).then(() => ran.push("slow")));
        if (call.attempt === 1) throw httpError(503);
        assert.equal(await slow, 2);
      },
      { idempotent: true },
    );
    assert.deepEqual(ran, ["done", "slow"]);
  });
}

scenario("a step that failed, or returned a failure, runs again in the next attempt", async () => {
  let runs = 0;
  await mapLimit(
    [1],
    1,
    async (_item, _index, call) => {
      await call.step("threw", () => Promise.reject(new Error(`${runs++}`))).catch(() => {});
      await call.step("returned", () => new Response(`${runs++}`, { status: 404 }));
      if (call.attempt === 1) throw httpError(503);
    },
    { idempotent: true },
  );
  assert.equal(runs, 4);
});

scenario("what a step gave up on, its item does not retry", async () => {
  let runs = 0;
  const options = { idempotent: true, maxAttempts: 3 };
  const fail = () => Promise.reject(httpError(503, { run: `${runs++}` }));
  await mapSettled([1], 1, (_item, _index, call) => call.step("a", fail, options), options);
  assert.equal(runs, 3);
});

scenario("steps stay within the cap, side by side and inside each other", async () => {
  const server = gauge();
  await mapLimit(
    range(6),
    3,
    (_item, _index, call) =>
      Promise.all(
        range(4).map((n) => call.step(`${n}`, ({ step }) => step("in", () => server.work(10)))),
      ),
    { checkpoint: table(1), job: "job", key: String },
  );
  assert.deepEqual([server.starts.length, server.peak], [24, 3]);
});

scenario(
  "each step has its own idempotency key, which lasts as long as its item is the same",
  async () => {
    async function keys(item, more) {
      const found = [];
      await mapLimit(
        [item],
        1,
        async (_item, _index, { step, idempotencyKey }) => {
          found.push(idempotencyKey);
          for (const name of ["a", "b"])
            await step(name, (call) => found.push(call.idempotencyKey));
        },
        named(table(), more),
      );
      return found;
    }
    const first = await keys({ id: 1 });
    assert.equal(new Set(first).size, 3);
    assert.deepEqual(await keys({ id: 1 }), first);
    for (const other of [
      await keys({ id: 1, text: "new" }),
      await keys({ id: 1 }, { version: "2" }),
    ]) {
      assert.notEqual(other[1], first[1]);
    }
  },
);

for (const [store, make] of Object.entries({
  "a file": (t) => fileCheckpoint(scratchPath(t)),
  "a table": () => table(1),
})) {
  test(`with ${store}, a rerun runs only the step that failed`, async (t) => {
    const [items, options] = [[{ id: "a" }, { id: "b" }], named(make(t))];
    await twoSteps(items, options, (id) => id === "b");
    const { ran, outcomes } = await twoSteps(items, options);
    assert.deepEqual([ran, outcomes[1].value], [["second b"], true]);
  });

  test(`with ${store}, a changed item or version runs every step`, async (t) => {
    const checkpoint = make(t);
    for (const [text, version] of [["old"], ["new"], ["new", "1"], ["new", "2"]]) {
      const { ran } = await twoSteps(
        [{ id: "a", text }],
        named(checkpoint, { version }),
        () => true,
      );
      assert.deepEqual(ran, ["first a", "second a"]);
    }
  });
}

test("steps are not among a file's results, nor seen by encode and decode", async (t) => {
  const path = scratchPath(t);
  const checkpoint = fileCheckpoint(path, { encode: (done) => `${done}`, decode: JSON.parse });
  const items = [{ id: "a" }, { id: "b" }];
  await twoSteps(items, named(checkpoint), (id) => id === "b");
  assert.deepEqual(await Array.fromAsync(checkpoint.results()), [{ key: "a", value: true }]);
  assert.equal((await checkpoint.deadLetters()).length, 1);
  assert.equal((await twoSteps(items, named(checkpoint))).outcomes[1].value, true);
  assert.match(readFileSync(path, "utf8"), /^{"paceline":"checkpoint","version":3,/);
});

scenario(
  "a step that outlives its failed item is recorded before the batch settles",
  async (clock) => {
    const [options, ran] = [named(table(5)), []];
    const worker = (_item, _index, { step }) =>
      Promise.all([
        step("slow", () => sleep(1000).then(() => ran.push("slow"))),
        step("bad", () => assert.equal(ran.length, 1)),
      ]);
    await mapSettled([{ id: 1 }], 2, worker, options);
    assertWithin(clock.elapsed, 1000, 1100);
    await mapLimit([{ id: 1 }], 2, worker, options);
    assert.deepEqual(ran, ["slow"]);
  },
);

test("a value that the checkpoint cannot hold stops the batch, and is still handed over", async (t) => {
  const worker = async (_item, _index, { step }) => (await step("a", () => () => 7))();
  const error = await failure(
    mapSettled([{ id: 1 }], 1, worker, named(fileCheckpoint(scratchPath(t)))),
  );
  assert.deepEqual([error.code, error.outcomes[0].value], ["CHECKPOINT", 7]);
  assert.match(error.message, /step "a" of item 0/);
});

scenario("a name used twice, a late step or a bad argument fails only its own item", async () => {
  let late;
  const outcomes = await mapSettled(
    [
      (step) => step("same", () => 1).then(() => step("same", () => 2)),
      (step) => step(() => 1),
      (step) => step("a", 1),
      (step) => step("a", () => 1, { retries: 1 }),
      (step) => (late = step)("a", () => 1),
    ],
    2,
    (use, _index, call) => use(call.step),
  );
  const expected = [
    /"same" was used twice/,
    /name must be a string/,
    /step "a" must be a function/,
    /"retries"/,
  ];
  for (const [at, words] of expected.entries()) assert.match(outcomes[at].reason.message, words);
  assert.equal(outcomes[4].value, 1);
  await assert.rejects(
    late("b", () => 1),
    /step "b" was started after its attempt had ended/,
  );
});
