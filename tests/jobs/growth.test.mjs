import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { createLimiter, mapLimit, mapSettled, mapStream, packed } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { failure, gauge, httpError, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";
import { table } from "../support/table.mjs";

const key = String;
const PAGES = 200;
const linksOf = (page) => [0, page, 2 * page + 1, 2 * page + 2].filter((link) => link < PAGES);
const ascending = (numbers) => numbers.toSorted((a, b) => a - b);
const valuesOf = (outcomes) => outcomes.map(({ value }) => value);

function crawler(visit = () => sleep(10)) {
  return async (page, _index, { add }) => {
    await visit(page);
    for (const link of linksOf(page)) add(link);
    return page;
  };
}

async function* slowly(items) {
  for (const item of items) yield await sleep(25).then(() => item);
}

const SOURCES = {
  "an array": (items) => items,
  "a generator": (items) => items.values(),
  "a slow source": slowly,
};
const MAPS = {
  mapLimit,
  mapSettled: (...args) => mapSettled(...args).then(valuesOf),
  mapStream: (items, limit, worker, options) =>
    Array.fromAsync(mapStream(items, limit, worker, { ...options, ordered: true, buffer: 2 })).then(
      valuesOf,
    ),
};

for (const [source, of] of Object.entries(SOURCES)) {
  for (const [name, map] of Object.entries(MAPS)) {
    scenario(`${name} over ${source} runs each key once, and gives the input's first`, async () => {
      const server = gauge();
      const limiter = createLimiter({ concurrency: 4 });
      const pages = await map(
        of([0, 150, 2]),
        limiter,
        crawler(() => server.work(10)),
        { key },
      );
      assert.deepEqual(pages.slice(0, 3), [0, 150, 2]);
      assert.deepEqual(ascending(pages), range(PAGES));
      assert.deepEqual([server.starts.length, server.peak], [PAGES, 4]);
    });
  }
}

scenario("a chain of 100,000 workers that never wait is followed to its end", async () => {
  const chain = await mapLimit([0], 1, (n, _index, { add }) => void (n < 99_999 && add(n + 1)), {
    key,
  });
  assert.equal(chain.length, 100_000);
});

scenario("only an attempt that succeeds adds anything", async () => {
  const outcomes = await mapSettled(
    ["retried", "failed", "refused"],
    2,
    (item, index, call) => {
      if (index < 3) call.add(`from ${item} ${call.attempt}`);
      if (item === "retried" && call.attempt === 1) throw httpError(503);
      if (item === "failed") throw httpError(400);
      if (item === "refused") return new Response(null, { status: 404 });
    },
    { key, idempotent: true },
  );
  assert.deepEqual(
    outcomes.slice(3).map(({ item }) => item),
    ["from retried 2"],
  );
});

scenario("added items count in progress and in maxItems, and have their own options", async () => {
  const totals = [];
  const onProgress = ({ total }) => totals.push(total);
  await mapLimit([0], 4, crawler(), {
    key,
    onProgress,
    maxItems: PAGES,
    priority: (page) => -page,
  });
  assert.deepEqual([totals[0], totals.at(-1)], [1, PAGES]);
  const error = await failure(mapSettled([0], 4, crawler(), { key, maxItems: 50 }));
  assert.deepEqual([error.code, tally(error.outcomes)], ["TOO_MANY_ITEMS", { fulfilled: 50 }]);
});

scenario("a pack's worker can add too", async () => {
  const [options, visited] = [{ key, job: "job", checkpoint: table() }, []];
  const worker = packed(
    (pages, { add }) => {
      visited.push(...pages);
      pages.flatMap(linksOf).forEach(add);
      return pages;
    },
    { size: 16 },
  );
  for (const _ of range(2))
    assert.deepEqual(ascending(await mapLimit([0], 2, worker, options)), range(PAGES));
  assert.equal(visited.length, PAGES);
});

for (const [store, make] of Object.entries({
  "a file": (t) => fileCheckpoint(scratchPath(t)),
  "a table": () => table(1),
})) {
  for (const source of ["an array", "a generator"]) {
    test(`with ${store}, a crawl from ${source} that is stopped resumes at its frontier`, async (t) => {
      const [visited, stop] = [[], new AbortController()];
      const options = { key, job: "job", checkpoint: make(t) };
      const worker = crawler((page) => visited.push(page) === 60 && stop.abort());
      const first = await mapSettled(SOURCES[source]([0]), 4, worker, {
        ...options,
        stopSignal: stop.signal,
      });
      assert.ok(tally(first).SKIPPED > 50 && visited.length < 65);
      const pages = await mapLimit(SOURCES[source]([0]), 4, worker, options);
      assert.deepEqual([ascending(pages), ascending(visited)], [range(PAGES), range(PAGES)]);
    });
  }
}

scenario("an item that two workers add in their own words is no change on a rerun", async () => {
  const options = { key: ({ url }) => url, job: "job", checkpoint: table() };
  let runs = 0;
  async function worker({ url }, index, { add }) {
    await sleep(100 - 10 * index + runs++);
    add({ url: "shared", from: url });
  }
  for (const _ of range(2)) await mapLimit([{ url: "a" }, { url: "b" }], 2, worker, options);
  assert.equal(runs, 3);
  assert.equal((await mapLimit([{ url: "a" }], 2, worker, options)).length, 2);
});

scenario("a result whose list of added items has gone runs again", async () => {
  const [checkpoint, visited] = [table(), []];
  const run = () =>
    mapLimit(
      [0],
      4,
      crawler((page) => visited.push(page)),
      { key, job: "job", checkpoint },
    );
  await run();
  assert.ok(checkpoint.rows.delete('paceline:added:["1"]'));
  assert.deepEqual([(await run()).length, visited.slice(PAGES)], [PAGES, [1]]);
});

scenario("add with no key, a bad key or too late is an error that says so", async () => {
  const [keyless] = await mapSettled([1], 1, (_item, _index, call) => call.add(2));
  assert.match(keyless.reason.message, /call.add needs the batch's option key/);
  let late;
  const outcomes = await mapSettled(
    [{ id: 1 }, { id: 2 }],
    1,
    ({ id }, _index, { add }) => {
      late = add;
      if (id === 1) add({});
    },
    { key: ({ id }) => id },
  );
  assert.match(outcomes[0].reason.message, /the key of an added item must be a string/);
  assert.deepEqual([outcomes[1].ok, outcomes.length], [true, 2]);
  assert.throws(() => late({ id: 3 }), /after the attempt at item 1 had ended/);
});

scenario(
  "a lazy source's keys are not kept past 100,000 unless something has been added",
  async () => {
    const addAt =
      (...places) =>
      (n, _index, { add }) =>
        void (places.includes(n) && add(5));
    const run = (worker) => mapLimit(range(100_100).values(), 4, worker, { key });
    await assert.rejects(run(addAt(100_050)), /first call.add came after 100,000 items/);
    assert.equal((await run(addAt(9, 100_050))).length, 100_100);
  },
);

scenario("add inside a step is an error, as a retry would lose the item", async () => {
  const worker = async (page, _index, { add, step }) => {
    if (page === 1) await step("outer", (call) => call.step("inner", () => add(3)));
    if (page === 2) add(await step("links", () => 4));
  };
  const outcomes = await mapSettled([1, 2], 2, worker, { key });
  assert.match(outcomes[0].reason.message, /call.add is inside a step/);
  assert.deepEqual(
    outcomes.map(({ item }) => item),
    [1, 2, 4],
  );
});

test("a file still opens after a result whose list had gone has run again", async (t) => {
  const [path, visited] = [scratchPath(t), []];
  const options = { key, job: "job", checkpoint: fileCheckpoint(path) };
  const worker = crawler((page) => visited.push(page));
  await mapLimit([0], 4, worker, options);
  const isList = (line) => line.includes(JSON.stringify('paceline:added:["1"]'));
  const lines = readFileSync(path, "utf8").split("\n");
  writeFileSync(path, lines.filter((line) => !isList(line)).join("\n"));
  for (const _ of range(2)) assert.equal((await mapLimit([0], 4, worker, options)).length, PAGES);
  assert.deepEqual(visited.slice(PAGES), [1]);
});

for (const [source, of] of Object.entries(SOURCES)) {
  for (const latency of [0, 3]) {
    const name = `reruns over ${source} stay within maxItems, with reads of ${latency} ms`;
    scenario(name, async () => {
      const [checkpoint, visited] = [table(latency), []];
      // Pages end out of order, so a rerun comes upon their links in another order.
      const worker = crawler((page) => sleep(page % 2 ? 400 : 10).then(() => visited.push(page)));
      const run = (maxItems) =>
        mapSettled(of([0]), 8, worker, { key, job: "job", checkpoint, maxItems });
      for (const maxItems of [30, 30, 30, 50, 50]) {
        const { code, outcomes } = await failure(run(maxItems));
        assert.deepEqual([code, visited.length], ["TOO_MANY_ITEMS", maxItems]);
        assert.deepEqual(ascending(valuesOf(outcomes)), ascending(visited));
      }
      assert.deepEqual(ascending(valuesOf(await run(PAGES))), range(PAGES));
      assert.deepEqual(ascending(visited), range(PAGES));
    });
  }
}
