import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, mapStream, packed } from "paceline";
import {
  assertWithin,
  failure,
  gauge,
  httpError,
  quotaError,
  range,
  scenario,
  sleep,
  tally,
} from "../support/scenario.mjs";
import { table } from "../support/table.mjs";

const idempotent = true;
const failed = (outcomes) => outcomes.filter(({ ok }) => !ok).map(({ item }) => item);

/** A bulk API that doubles numbers. `answer` may throw for a pack, or give its results. */
function bulk(options, answer = () => {}) {
  const [packs, server] = [[], gauge()];
  const worker = packed(async (items, call) => {
    packs.push(items);
    await server.work(100);
    return (await answer(items, call)) ?? items.map((item) => 2 * item);
  }, options);
  return { packs, server, worker, sizes: () => packs.map(({ length }) => length) };
}

const refusing =
  (isBad, status = 400) =>
  (items) => {
    if (items.some(isBad)) throw httpError(status);
  };

async function* every(ms, items) {
  for (const item of items) yield await sleep(ms).then(() => item);
}

for (const [name, map] of Object.entries({
  mapLimit,
  mapSettled: async (...args) => (await mapSettled(...args)).map(({ value }) => value),
  mapStream: (items, limit, worker) =>
    Array.fromAsync(mapStream(items, limit, worker, { ordered: true }), ({ value }) => value),
})) {
  for (const items of [() => range(10_500), () => range(10_500).values()]) {
    scenario(
      `${name} gives a result for each item, and holds packs to the cap: ${items}`,
      async (clock) => {
        const { worker, server, sizes } = bulk({ size: 2000 });
        assert.deepEqual(
          await map(items(), 3, worker),
          range(10_500).map((item) => 2 * item),
        );
        assert.deepEqual(
          [sizes(), server.peak, clock.elapsed],
          [[2000, 2000, 2000, 2000, 2000, 500], 3, 200],
        );
      },
    );
  }
}

scenario("no input is no call, and a packed worker can be called like any other", async () => {
  const { worker, sizes } = bulk({ size: 5 });
  assert.deepEqual(await mapLimit([], 1, worker), []);
  assert.deepEqual(await mapLimit([1, 2], 1, (...args) => worker(...args)), [2, 4]);
  assert.deepEqual(sizes(), [1, 1]);
});

scenario("a pack stays within maxCost, and an item over it fails alone", async () => {
  const { worker, packs } = bulk({ size: 4, maxCost: 10 });
  const outcomes = await mapSettled([6, 4, 1, 11, 1, 1, 1, 1, 10], 1, worker, {
    cost: (item) => item,
  });
  assert.deepEqual([packs, failed(outcomes)], [[[6, 4], [1, 1, 1, 1], [1], [10]], [11]]);
  assert.match(outcomes[3].reason.message, /item 3 costs 11, which is more than maxCost \(10\)/);
});

scenario("a pack costs what its items do, and no more than can ever start", async (clock) => {
  const { worker, sizes } = bulk({ size: 40 });
  await mapLimit(range(80), { concurrency: 4, tokensPerMinute: 100 }, worker, { cost: 10 });
  assert.deepEqual(sizes(), Array(8).fill(10));
  assertWithin(clock.elapsed, 420_000, 481_000);
});

scenario("only items of one scope and tenant share a pack", async () => {
  const { worker, packs } = bulk({ size: 3 });
  await mapLimit(range(12), 1, worker, { scope: (n) => `${n % 2}`, tenant: (n) => `${n < 4}` });
  assert.deepEqual(packs.map(String).sort(), ["0,2", "1,3", "10", "11", "4,6,8", "5,7,9"]);
});

scenario("a slow source's partial pack waits 100 ms, or fills while no slot is free", async () => {
  const quick = bulk({ size: 50 });
  await mapLimit(every(1000, range(3)), 2, quick.worker);
  assert.deepEqual(quick.server.starts, [1100, 2100, 3000]);
  const busy = bulk({ size: 50 }, () => sleep(10_000));
  await mapLimit(every(150, range(151)), 1, busy.worker);
  assert.deepEqual(busy.sizes(), [1, 50, 50, 50]);
});

scenario("a pack is retried whole, under one idempotency key", async () => {
  const keys = [];
  const { worker, sizes } = bulk({ size: 5 }, (_items, call) => {
    if (keys.push(call.idempotencyKey) === 1) throw httpError(503);
  });
  const outcomes = await mapSettled(range(5), 1, worker, { idempotent });
  assert.deepEqual([sizes(), new Set(keys).size, failed(outcomes)], [[5, 5], 1, []]);
  assert.deepEqual(
    outcomes[4].attempts.map(({ kind }) => kind),
    ["transient", "ok"],
  );
});

for (const status of [400, 413, 500]) {
  scenario(`a pack that gets a ${status} is split until its bad items are alone`, async () => {
    const bad = [0, 1, 777, 4999];
    const { worker, packs } = bulk(
      { size: 1000 },
      refusing((item) => bad.includes(item), status),
    );
    const outcomes = await mapSettled(range(5000), 4, worker, { idempotent, maxAttempts: 2 });
    assert.deepEqual(failed(outcomes), bad);
    assert.ok(
      outcomes.every(({ ok, value, item, reason }) =>
        ok ? value === 2 * item : reason.status === status,
      ),
    );
    assertWithin(packs.length, 5, 85);
  });
}

for (const [why, error, options] of [
  ["may not be safe to repeat", httpError(400), {}],
  ["failed for its key", httpError(403), { idempotent }],
  ["failed for the provider's trouble", httpError(503), { idempotent, maxAttempts: 1 }],
  ["met a spent quota", quotaError(), { idempotent }],
]) {
  scenario(`a pack that ${why} is not split`, async () => {
    const { worker, sizes } = bulk({ size: 8 }, () => Promise.reject(error));
    const outcomes = await mapSettled(range(8), 1, worker, options);
    assert.deepEqual([sizes(), failed(outcomes)], [[8], range(8)]);
  });
}

scenario("a limiter's idempotent does not split a pack that has had a request served", async () => {
  const limiter = createLimiter({ concurrency: 1, idempotent, fetch: async () => new Response() });
  const { worker, sizes } = bulk({ size: 8 }, async (items, call) => {
    if (items[0] === 0) await call.fetch("http://a.invalid/");
    if (items.length === 8) throw httpError(400);
  });
  assert.deepEqual(failed(await mapSettled(range(16), limiter, worker)), range(8));
  assert.deepEqual(sizes(), [8, 8, 2, 2, 2, 2]);
});

scenario("when every item fails, splitting ends after 256 have done so alone", async () => {
  const { worker, packs } = bulk(
    { size: 100 },
    refusing(() => true),
  );
  assert.equal(failed(await mapSettled(range(10_000), 4, worker, { idempotent })).length, 10_000);
  assertWithin(packs.length, 450, 600);
});

scenario("a run of bad items that is longer than a pack takes no good one with it", async () => {
  const { worker } = bulk(
    { size: 8 },
    refusing((item) => item < 101),
  );
  assert.deepEqual(failed(await mapSettled(range(200), 1, worker, { idempotent })), range(101));
});

scenario("an Error in place of a result is its item's failure, and is retried alone", async () => {
  const errors = {
    1: httpError(400),
    2: httpError(503),
    3: httpError(429, { "retry-after": "5" }),
  };
  const run = async (options) => {
    const api = bulk({ size: 5 }, (items) =>
      items.length > 1 ? items.map((n) => errors[n] ?? n) : undefined,
    );
    return { ...api, outcomes: await mapSettled(range(5), 2, api.worker, options) };
  };
  const { outcomes, packs, server } = await run({ idempotent });
  assert.deepEqual(
    [packs.slice(1), failed(outcomes), outcomes[1].reason],
    [[[2], [3]], [1], errors[1]],
  );
  assert.ok(server.starts.at(-1) >= 5100);
  assert.deepEqual(
    outcomes[3].attempts.map(({ kind }) => kind),
    ["throttled", "ok"],
  );
  for (const options of [{}, { idempotent, maxAttempts: 1 }]) {
    const kinds = (await run(options)).outcomes.map(({ kind }) => kind);
    assert.deepEqual(kinds, ["ok", "permanent", "transient", "throttled", "ok"]);
  }
});

scenario("a verdict sees an Error that is in place of a result", async () => {
  const verdict = async (error) => (error instanceof RangeError ? "transient" : undefined);
  const { worker, sizes } = bulk({ size: 2 }, (items) =>
    items.length > 1 ? [0, new RangeError()] : undefined,
  );
  assert.deepEqual(
    [await mapLimit(range(2), 1, worker, { idempotent, verdict }), sizes()],
    [
      [0, 2],
      [2, 1],
    ],
  );
});

scenario("maxAttempts counts the send in a pack for an item that goes on alone", async () => {
  const { worker, sizes } = bulk({ size: 2 }, (items) =>
    items.map((n) => (n ? httpError(503) : n)),
  );
  const outcomes = await mapSettled(range(2), 1, worker, { idempotent, maxAttempts: 3 });
  assert.deepEqual(
    [sizes(), outcomes[1].attempts.length, outcomes[1].kind],
    [[2, 1, 1], 3, "transient"],
  );
});

for (const [given, words] of [
  [[1], "an array of length 1"],
  [{ data: [] }, "no array"],
]) {
  scenario(`a result that is ${words} fails its own pack, by name`, async () => {
    const { worker, sizes } = bulk({ size: 3 }, (items) => (items[0] === 3 ? given : undefined));
    const outcomes = await mapSettled(range(9), 2, worker, { idempotent });
    assert.deepEqual(
      [failed(outcomes), sizes()],
      [
        [3, 4, 5],
        [3, 3, 3],
      ],
    );
    assert.match(
      outcomes[4].reason.message,
      new RegExp(`pack of 3 that starts at item 3 it returned ${words}`),
    );
  });
}

scenario("a rerun packs only what is missing", async () => {
  const options = { checkpoint: table(1), job: "job", key: String };
  await mapSettled(
    range(100),
    2,
    bulk({ size: 10 }, (items) => items.map((n) => (n % 8 ? n : new Error()))).worker,
    options,
  );
  const { worker, packs } = bulk({ size: 10 });
  await mapLimit(range(100), 2, worker, options);
  assert.deepEqual(packs, [range(10).map((n) => 8 * n), [80, 88, 96]]);
});

scenario("a pack's steps are kept for a rerun that makes the same pack", async () => {
  const options = { checkpoint: table(), job: "job", key: String, idempotent };
  let [embedded, hasKey] = [0, false];
  const worker = packed(
    async (items, { step }) => {
      const vectors = await step("embed", () => items.map((item) => embedded++ && item));
      return step("store", () => (hasKey ? vectors : Promise.reject(httpError(403))));
    },
    { size: 10 },
  );
  await mapSettled(range(95), 2, worker, options);
  hasKey = true;
  assert.deepEqual([await mapLimit(range(95), 2, worker, options), embedded], [range(95), 95]);
});

scenario(
  "a pack that failed after a step is made again, whatever is missing before it",
  async () => {
    const options = { checkpoint: table(1), job: "job", key: String, idempotent };
    let [embedded, hasKey] = [0, false];
    const worker = packed(
      async (items, { step }) => {
        if (items.includes(3)) throw httpError(400);
        await step("embed", () => (embedded += items.length));
        return hasKey || items[0] < 30 ? items : Promise.reject(httpError(403));
      },
      { size: 10 },
    );
    for (const _ of range(2)) await mapSettled(range(95), 2, worker, options);
    hasKey = true;
    assert.deepEqual(
      [failed(await mapSettled(range(95), 2, worker, options)), embedded],
      [[3], 94],
    );
  },
);

scenario("a stop accounts for every item, whether packed, waiting or unread", async () => {
  const stop = new AbortController();
  const { worker } = bulk({ size: 10 }, (items) => {
    if (items[0] === 20) stop.abort();
    return items.map((n) => (n === 15 ? httpError(503) : n));
  });
  const progress = [];
  const options = { idempotent, stopSignal: stop.signal, onProgress: (it) => progress.push(it) };
  assert.deepEqual(tally(await mapSettled(range(105), 1, worker, options)), {
    fulfilled: 29,
    SKIPPED: 76,
  });
  assert.partialDeepStrictEqual(progress.at(-1), { total: 105, done: 29, skipped: 76 });
  assert.ok(progress.some(({ running }) => running === 10));
});

scenario("a source that throws still has the items that it gave run, and split", async () => {
  function* items() {
    yield* range(15);
    throw new Error("no next page");
  }
  const { worker } = bulk(
    { size: 10 },
    refusing((item) => item === 12),
  );
  const { code, outcomes } = await failure(mapSettled(items(), 1, worker, { idempotent }));
  assert.deepEqual([code, outcomes.length, failed(outcomes)], ["SOURCE_FAILED", 15, [12]]);
});

scenario("an ordered stream with a small buffer is not stuck behind a piece", async () => {
  const { worker } = bulk(
    { size: 8 },
    refusing((item) => item % 20 === 3),
  );
  const options = { idempotent, ordered: true, buffer: 1, scope: (n) => `${n % 3}` };
  const items = await Array.fromAsync(
    mapStream(range(100), 4, worker, options),
    ({ item }) => item,
  );
  assert.deepEqual(items, range(100));
});

scenario("a pack's usage is shared equally among its items", async () => {
  const { worker } = bulk({ size: 4 }, (_items, call) => call.reportUsage({ inputTokens: 100 }));
  const outcomes = await mapSettled(range(5), 1, worker);
  assert.deepEqual(
    outcomes.map(({ usage }) => usage.inputTokens),
    [25, 25, 25, 25, 100],
  );
});

scenario("bad options are refused by name, before any call", async () => {
  const worker = () => assert.fail();
  assert.throws(() => packed(worker), /size must be a positive integer/);
  assert.throws(() => packed(worker, { size: 2, maxCost: -1 }), /maxCost must be/);
  assert.throws(() => packed(undefined, { size: 2 }), /worker must be a function/);
  await assert.rejects(
    mapLimit([1], 1, packed(worker, { size: 2, maxCost: 5 })),
    /maxCost needs .* cost/,
  );
});

for (const [limit, tokensPerMinute] of [
  ["a ceiling", 1_000_000],
  ["the provider's headers", undefined],
]) {
  scenario(
    `50,000 chunks with ten bad ones take 1.1 times the ideal under ${limit}`,
    async (clock) => {
      const [TOKENS, RATE] = [200, 1_000_000 / 60_000];
      const bad = range(10).map((n) => 4999 * n + 17);
      let [left, at] = [1_000_000, 0];
      async function fetch(_url, { body }) {
        const chunks = JSON.parse(body).input.map((text) => Number(text));
        [left, at] = [Math.min(1_000_000, left + RATE * (clock.elapsed - at)), clock.elapsed];
        const tokens = TOKENS * chunks.length;
        const status = chunks.some((chunk) => bad.includes(chunk))
          ? 400
          : tokens > left
            ? 429
            : 200;
        if (status === 200) left -= tokens;
        const headers = {
          "x-ratelimit-limit-tokens": 1_000_000,
          "x-ratelimit-remaining-tokens": Math.floor(left),
          "x-ratelimit-reset-tokens": `${Math.ceil((1_000_000 - left) / RATE)}ms`,
        };
        await sleep(status === 200 ? 500 : 50);
        return Response.json(chunks, { status, headers });
      }
      const worker = packed(
        async (chunks, call) => {
          const response = await call.fetch("http://a.invalid/embeddings", {
            method: "POST",
            body: JSON.stringify({ input: chunks.map((id) => `${id}`.padEnd(4 * TOKENS)) }),
          });
          if (!response.ok) throw httpError(response.status, response.headers);
          return response.json();
        },
        { size: 2048, maxCost: 300_000 },
      );
      const outcomes = await mapSettled(
        range(50_000),
        { concurrency: 8, tokensPerMinute, fetch },
        worker,
        { idempotent, cost: TOKENS },
      );
      assert.deepEqual(failed(outcomes), bad);
      // A ceiling lets a minute's tokens go at each minute, and the bucket has one minute's to begin with.
      const ideal = (50_000 * TOKENS - (tokensPerMinute ? 0 : 1_000_000)) / RATE;
      assertWithin(clock.elapsed / ideal, 0.9, 1.1);
    },
  );
}

scenario("splitting a pack does not ask a source again after its end", async () => {
  const queue = [1, 2, 3, undefined];
  const next = async () => {
    assert.ok(queue.length > 0, "a queue would wait here for ever");
    const value = queue.shift();
    return { value, done: value === undefined };
  };
  const { worker } = bulk(
    { size: 3 },
    refusing((item) => item === 2),
  );
  const source = { [Symbol.asyncIterator]: () => ({ next }) };
  assert.deepEqual(failed(await mapSettled(source, 2, worker, { idempotent })), [2]);
});
