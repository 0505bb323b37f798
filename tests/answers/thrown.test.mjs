// How a `Response` that is a rejection's reason prints.
import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, packed } from "paceline";
import { failure, scenario } from "../support/scenario.mjs";

const notFound = () => new Response("no such page", { status: 404 });
const throwing = (response) => () => Promise.reject(response);
const reasonOf = async (worker) => (await mapSettled([1], 1, worker))[0].reason;

for (const [name, fail] of Object.entries({
  "thrown in mapSettled": (response) => reasonOf(throwing(response)),
  "thrown in mapLimit": (response) => failure(mapLimit([1], 1, throwing(response))),
  "thrown in run": (response) => failure(createLimiter({ concurrency: 1 }).run(throwing(response))),
  "returned for a pack": (response) => reasonOf(packed(() => response, { size: 2 })),
})) {
  scenario(`a Response ${name} prints as its status, and is otherwise as it was`, async () => {
    const response = notFound();
    const reason = await fail(response);
    assert.equal(reason, response);
    assert.deepEqual(
      [`${reason}`, Object.keys(reason), await reason.text()],
      ["HTTP 404", [], "no such page"],
    );
  });
}

scenario("a Response that is frozen, or has words of its own, is left alone", async () => {
  const worded = Object.assign(notFound(), { toString: () => "gone" });
  assert.equal(`${await reasonOf(throwing(worded))}`, "gone");
  const frozen = Object.freeze(notFound());
  assert.equal(await reasonOf(throwing(frozen)), frozen);
});
