// jsdom has no fetch, Response or TextDecoder, so the vendor here is a function that throws.
const { afterEach, expect, jest: runner, test } = require("@jest/globals");

afterEach(() => runner.useRealTimers());

async function throttledBatch({ mapLimit }) {
  const start = Date.now();
  const worker = async (word, _, { attempt }) => {
    if (word === "naïve" && attempt === 1) {
      throw { status: 429, headers: { "retry-after": "2" }, message: "trop de requêtes" };
    }
    return word.toUpperCase();
  };
  const words = await mapLimit(["naïve", "café", "über"], 2, worker, { idempotent: true });
  return { words, waited: Date.now() - start >= 2000 };
}

test("two copies of the module each run a throttled batch on Jest's fake timers", async () => {
  const first = require("paceline");
  runner.resetModules();
  const second = require("paceline");
  expect(second).not.toBe(first);

  runner.useFakeTimers();
  const reports = Promise.all([throttledBatch(first), throttledBatch(second)]);
  await runner.advanceTimersByTimeAsync(60_000);

  const expected = { words: ["NAÏVE", "CAFÉ", "ÜBER"], waited: true };
  expect(await reports).toEqual([expected, expected]);
  expect(second.backend()).toBe(JSON.parse(process.env.EXPECTED).backend);
});
