// A value is not done if the worker's last request was given up on.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { mockVendor } from "paceline/testing";
import { scenario } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const SPENT = { status: 429, body: { error: { code: "insufficient_quota" } } };
const GIVEN_UP = [
  ["a 500", 500, "transient"],
  ["a 503", 503, "transient"],
  ["a reset", "reset", "transient"],
  ["a 429", 429, "throttled"],
  ["a spent quota", SPENT, "quota"],
];

/** Makes a value of whatever happens, as a careless worker does. */
const textOf = (answer) =>
  answer.then(
    (response) => response.text(),
    () => "no answer",
  );

/** Each gives a batch's limit and worker. */
const PLACES = {
  "its own limiter": ({ limiter, get }) => [limiter, () => textOf(get())],
  "a limiter, from a plain number": ({ get }) => [2, () => textOf(get())],
  "another limiter": ({ get }) => [createLimiter({ concurrency: 2 }), () => textOf(get())],
  "a subtask": ({ limiter, get }) => [limiter, (_n, _i, call) => call.run(() => textOf(get()))],
  "an inner batch": ({ limiter, get }) => [limiter, () => mapLimit([0], 1, () => textOf(get()))],
};

for (const [place, setUp] of Object.entries(PLACES)) {
  describe(`through ${place}`, () => {
    for (const [name, fault, kind] of [...GIVEN_UP, ["a timeout", "hang", "transient"]]) {
      scenario(`a value made of ${name} is kept, but is ${kind} and is not run again`, async () => {
        const target = limitedVendor({ faults: () => fault }, { timeout: 1000 });
        const [outcome] = await mapSettled([0], ...setUp(target), { idempotent: true });
        const { status, ok, attempts } = outcome;
        assert.deepEqual(
          [status, ok, outcome.kind, attempts.length],
          ["fulfilled", false, kind, 1],
        );
      });
    }
  });
}

for (const [name, faults, paths] of [
  ["a request that its resend mended", [500], ["a"]],
  ["a fallback that was served", [500, 500, 500], ["a", "b"]],
  ["a 404, which the worker has dealt with", [404], ["a"]],
]) {
  scenario(`a value is done after ${name}`, async () => {
    const { limiter, get } = limitedVendor({ faults });
    const [{ ok }] = await mapSettled([0], limiter, async () => {
      for (const path of paths) await textOf(get(path));
    });
    assert.equal(ok, true);
  });
}

scenario("a request that was served does not make up for a later one given up on", async () => {
  const { limiter, get } = limitedVendor({ faults: ({ path }) => (path === "/b" ? 502 : 200) });
  const worker = async () => [await textOf(get("a")), await textOf(get("b"))];
  assert.equal((await mapSettled([0], limiter, worker))[0].kind, "transient");
});

for (const [name, fault, kind] of GIVEN_UP) {
  test(`a value made of ${name} is a dead letter, and only it is run again`, async (t) => {
    const path = scratchPath(t);
    async function run(faults) {
      const vendor = mockVendor({ latency: 0, faults });
      const limit = { concurrency: 1, maxAttempts: 1, fetch: vendor.fetch };
      const worker = (item, _index, call) => textOf(call.fetch(`${vendor.url}/${item}`));
      const options = { checkpoint: fileCheckpoint(path), job: "job", key: String };
      await mapSettled(["a", "b"], limit, worker, options);
      return vendor.requests.map(({ path }) => path);
    }
    await run([200, fault]);
    const letters = await fileCheckpoint(path).deadLetters();
    assert.deepEqual(
      letters.map(({ key, failure }) => [key, failure.kind]),
      [["b", kind]],
    );
    assert.deepEqual(await run([]), ["/b"]);
  });
}
