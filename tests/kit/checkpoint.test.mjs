import assert from "node:assert/strict";
import { mapSettled } from "paceline";
import { memoryCheckpoint } from "paceline/testing";
import { failure, httpError, range, scenario, sleep } from "../support/scenario.mjs";

const named = (checkpoint, job = "job") => ({ checkpoint, job, key: String });

scenario("a rerun on a checkpoint in memory runs only what failed", async () => {
  const checkpoint = memoryCheckpoint();
  const first = (id) => (id === 1 ? Promise.reject(httpError(404)) : { id });
  const [{ value }] = await mapSettled(range(3), 2, first, named(checkpoint));
  assert.partialDeepStrictEqual(checkpoint.deadLetters(), [{ key: "1" }]);
  value.id = "changed afterwards";

  const outcomes = await mapSettled(range(3), 2, () => "again", named(checkpoint));
  assert.deepEqual(
    outcomes.map(({ value }) => value),
    [{ id: 0 }, "again", { id: 2 }],
  );
  assert.deepEqual(checkpoint.deadLetters(), []);
});

scenario("like a file, it refuses another job, and two batches at once", async () => {
  const checkpoint = memoryCheckpoint();
  const running = mapSettled([0], 1, () => sleep(100), named(checkpoint));
  await sleep(10);
  assert.match((await failure(mapSettled([0], 1, String, named(checkpoint)))).message, /using it/);
  await running;
  const error = await failure(mapSettled([0], 1, String, named(checkpoint, "other")));
  assert.match(error.message, /belongs to the job "job"/);
});
