import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { assertBackend } from "../support/scenario.mjs";

const unreachable = () => assert.fail("no call may start");
const typeError = (message) => ({ name: "TypeError", message });

for (const limit of [0, -1, 1.5, NaN, Infinity, "4", undefined, null]) {
  test(`a limit of ${typeof limit} ${limit} is a TypeError, and no call is made`, async () => {
    assertBackend();
    const expected = typeError(/^limit must be a positive integer.*; received /);
    await assert.rejects(mapLimit([1], limit, unreachable), expected);
    await assert.rejects(mapSettled([1], limit, unreachable), expected);
    assert.throws(() => mapStream([1], limit, unreachable), expected);
    assert.throws(() => createLimiter({ concurrency: limit }), typeError(/^concurrency must be/));
  });
}

test("an error names the option, what is allowed and what was received", () => {
  assert.throws(
    () => createLimiter({ concurrency: "8" }),
    typeError('concurrency must be a positive integer; received "8" (string)'),
  );
});

test("a misspelt option is refused wherever it is given", async () => {
  const limiter = createLimiter({ concurrency: 1 });
  const expected = typeError(/^unknown option "concurency"; the options here are .*timeout/);
  const options = { concurency: 2 };
  assert.throws(() => createLimiter(options), expected);
  assert.throws(() => limiter.configure(options), expected);
  await assert.rejects(limiter.run(unreachable, options), expected);
  await assert.rejects(mapLimit([1], options, unreachable), expected);
  await assert.rejects(mapLimit([1], 1, unreachable, options), expected);
});

for (const [name, value] of [
  ["timeout", 0],
  ["totalTimeout", NaN],
  ["maxAttempts", 0],
  ["idempotent", "yes"],
  ["signal", new AbortController()],
  ["stopSignal", true],
  ["cost", -1],
  ["priority", Infinity],
  ["tenant", 7],
  ["maxItems", 1.5],
  ["key", "id"],
  ["onEvent", null],
]) {
  test(`${name} is checked before any call`, async () => {
    const batch = mapLimit([1], 1, unreachable, { [name]: value });
    await assert.rejects(batch, typeError(new RegExp(`^${name} must be .+; received .+`)));
  });
}

test("items, workers and tasks are checked too", async () => {
  await assert.rejects(mapLimit(Promise.resolve([]), 1, String), typeError(/^items.*a promise$/));
  await assert.rejects(mapLimit(undefined, 1, String), typeError(/^items/));
  await assert.rejects(mapLimit([1], 1), typeError(/^worker must be a function/));
  const { run } = createLimiter({ concurrency: 1 });
  await assert.rejects(run(Promise.resolve()), typeError(/^task.*a promise$/));
});

test("a bad value that may be a credential is not repeated", () => {
  assert.throws(
    () => createLimiter({ concurrency: 1, fetch: "sk-0123456789abcdefghijklmnop" }),
    typeError("fetch must be a function; received a string"),
  );
});

test("a refused change leaves the limiter as it was", () => {
  const limiter = createLimiter({ concurrency: 3 });
  assert.throws(() => limiter.configure({ concurrency: undefined }), typeError(/^concurrency/));
  assert.equal(limiter.stats().concurrency, 3);
});

test("constructing a limiter touches no timer, clock or entropy", (t) => {
  const spies = [
    [globalThis, "setTimeout"],
    [performance, "now"],
    [Date, "now"],
    [Math, "random"],
    [crypto, "getRandomValues"],
  ].map(([owner, name]) => t.mock.method(owner, name));
  createLimiter({ concurrency: 4, requestsPerMinute: 60 }).pause();
  assert.deepEqual(
    spies.map((spy) => spy.mock.callCount()),
    [0, 0, 0, 0, 0],
  );
});

test("options that are inherited or come from getters count", () => {
  const options = Object.create({
    get concurrency() {
      return 3;
    },
  });
  assert.equal(createLimiter(options).stats().concurrency, 3);
});

test("a limiter's option in a batch's options says where it belongs", async () => {
  await assert.rejects(
    mapLimit([1], 1, unreachable, { requestsPerMinute: 60 }),
    typeError(/second argument$/),
  );
});
