import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { test } from "node:test";
import { mapLimit, mapSettled } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { failure, range } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const never = () => assert.fail("no call was due");
const named = (checkpoint, more) => ({ checkpoint, job: "job", key: String, ...more });

test("results are the latest of each item that is done, without a torn line", async (t) => {
  const path = scratchPath(t);
  const checkpoint = fileCheckpoint(path);
  const worker = (id) => (id === 1 ? never() : new Date(id));
  await mapSettled(range(3), 1, worker, named(checkpoint));
  await mapLimit([2], 1, () => undefined, named(checkpoint, { version: "2" }));
  appendFileSync(path, '{"key":"3","val');
  assert.deepEqual(await Array.fromAsync(checkpoint.results()), [
    { key: "0", value: new Date(0) },
    { key: "2", value: undefined },
  ]);
});

test("the results of a file that is not there are an error, not an empty export", async (t) => {
  await assert.rejects(Array.fromAsync(fileCheckpoint(scratchPath(t)).results()), /ENOENT/);
});

class Money {
  #cents;
  constructor(cents) {
    this.#cents = cents;
  }
  get cents() {
    return this.#cents;
  }
}

for (const [manner, wrap] of [
  ["at once", (value) => value],
  ["by a promise", async (value) => value],
]) {
  test(`encode and decode, answering ${manner}, store an instance of any class`, async (t) => {
    const checkpoint = fileCheckpoint(scratchPath(t), {
      encode: ({ cents }) => wrap(cents),
      decode: (cents) => wrap(new Money(cents)),
    });
    const first = await mapLimit(range(300), 4, (id) => new Money(id), named(checkpoint));
    const second = await mapLimit(range(300), 4, never, named(checkpoint));
    const exported = (await Array.fromAsync(checkpoint.results())).map(({ value }) => value);
    for (const values of [first, second, exported]) {
      assert.deepEqual(
        values.map((money) => money instanceof Money && money.cents),
        range(300),
      );
    }
  });
}

test("a hook that fails stops the batch, naming the item, and loses nothing", async (t) => {
  const path = scratchPath(t);
  const broken = () => Promise.reject(new Error("no form"));
  const run = (hooks, more) => mapLimit([7], 1, String, named(fileCheckpoint(path, hooks), more));
  const error = await failure(run({ encode: broken }));
  assert.match(error.message, /record item 0 \("7"\): no form/);
  assert.equal(error.outcomes[0].value, "7");
  await run();
  await assert.rejects(run({ decode: broken }), /restore item 0 \("7"\): no form/);
  assert.deepEqual(await run({ decode: broken }, { version: "2" }), ["7"]);
});

test("a hook that is no function, or is misspelt, is a TypeError", () => {
  assert.throws(() => fileCheckpoint("a", { encode: true }), /encode must be a function/);
  assert.throws(() => fileCheckpoint("a", { decoder: String }), /unknown option "decoder"/);
});
