import assert from "node:assert/strict";
import { mapSettled, mapStream } from "paceline";
import { hosts, urlOf } from "../support/hosts.mjs";
import { assertWithin, range, scenario } from "../support/scenario.mjs";
import { table } from "../support/table.mjs";

const WAYS = {
  mapSettled,
  "a stream": (...args) => Array.fromAsync(mapStream(...args)),
  "a checkpoint": (...args) =>
    mapSettled(...args, { checkpoint: table(), job: "job", key: (_item, index) => index }),
};

async function timeOf(map, list, limits) {
  const [{ fetch }, startedAt] = [hosts(), performance.now()];
  const limit = { concurrency: 32, fetch, perScope: () => limits };
  const outcomes = await map(list, limit, (host, _index, call) => call.fetch(urlOf(`h${host}`)));
  assert.equal(outcomes.filter(({ ok }) => ok).length, list.length);
  return performance.now() - startedAt;
}

for (const [way, map] of Object.entries(WAYS)) {
  for (const [count, each, limits] of [
    [10, 60, { concurrency: 2 }],
    [5, 1500, { concurrency: 4 }],
    [8, 500, { requestsPerSecond: 5 }],
    [200, 20, { concurrency: 1 }],
  ]) {
    scenario(
      `with ${way}, ${count} hosts of ${each} under ${JSON.stringify(limits)} are as quick sorted as mixed`,
      async () => {
        const mixed = range(count * each).map((item) => item % count);
        const sorted = mixed.toSorted((a, b) => a - b);
        assertWithin(
          (await timeOf(map, sorted, limits)) / (await timeOf(map, mixed, limits)),
          0.8,
          1.15,
        );
      },
    );
  }
}

scenario("a list for one host keeps its order, but for one scout", async () => {
  const started = [];
  const limit = { concurrency: 8, fetch: hosts().fetch, perScope: () => ({ concurrency: 2 }) };
  await mapSettled(
    range(100),
    limit,
    (item, _index, call) => started.push(item) && call.fetch(urlOf("a")),
  );
  assert.deepEqual(
    started.filter((item) => item !== 99),
    range(99),
  );
});
