import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, PacelineError } from "paceline";
import {
  failure,
  gauge,
  never,
  quotaError,
  range,
  scenario,
  sleep,
  tally,
} from "../support/scenario.mjs";

scenario("values come back in input order, whatever order they finish in", async () => {
  const worker = (ms, index) => sleep(ms).then(() => `${index}:${ms}`);
  assert.deepEqual(await mapLimit([30, 10, 20], 3, worker), ["0:30", "1:10", "2:20"]);
});

for (const [name, make] of Object.entries({
  "a Set": () => new Set([1, 2, 3]),
  "a typed array": () => Uint8Array.of(1, 2, 3),
  "a generator": function* () {
    yield* [1, 2, 3];
  },
  "an async generator": async function* () {
    for (const item of [1, 2, 3]) yield await sleep(10).then(() => item);
  },
  "a ReadableStream": () => ReadableStream.from([1, 2, 3]),
})) {
  scenario(`${name} is an input`, async () => {
    assert.deepEqual(await mapLimit(make(), 2, (item) => item * 2), [2, 4, 6]);
  });
}

scenario("an empty input gives an empty result", async () => {
  assert.deepEqual(
    [await mapLimit([], 1, never), await mapSettled([].values(), 1, never)],
    [[], []],
  );
});

scenario("a worker that changes the array does not change the batch", async () => {
  const items = [1, 2, 3];
  assert.deepEqual(await mapLimit(items, 1, (item) => items.pop() && item), [1, 2, 3]);
});

scenario("items are pulled only as slots come free", async () => {
  let pulled = 0;
  function* source() {
    while (pulled < 20) yield pulled++;
  }
  const ahead = await mapLimit(source(), 3, (item) => sleep(10).then(() => pulled - item));
  assert.equal(Math.max(...ahead), 3);
});

scenario(
  "mapLimit rejects at the first failure, starts no more, and lets the rest finish",
  async (clock) => {
    const boom = new Error("boom");
    const [started, finished] = [[], []];
    const worker = async (item, _index, { signal }) => {
      started.push(item);
      await sleep(item === 1 ? 10 : 100, signal);
      if (item === 1) throw boom;
      finished.push(item);
    };
    assert.equal(await failure(mapLimit(range(10), 3, worker)), boom);
    assert.equal(clock.elapsed, 10);
    await sleep(500);
    assert.deepEqual({ started, finished }, { started: [0, 1, 2], finished: [0, 2] });
  },
);

scenario(
  "nothing starts after a failure, even if a sibling succeeds in the same turn",
  async () => {
    const started = [];
    const worker = async (item) => {
      started.push(item);
      if (item === 1) throw new Error("boom");
    };
    await failure(mapLimit(range(10), 2, worker));
    await sleep(10);
    assert.deepEqual(started, [0, 1]);
  },
);

for (const thrown of [new Error("sync"), "text", undefined, null, { status: 429 }]) {
  scenario(
    `a worker that throws ${JSON.stringify(thrown)} has it passed on unchanged`,
    async () => {
      const worker = () => {
        throw thrown;
      };
      assert.equal(await failure(mapLimit([0], 1, worker)), thrown);
      const [{ status, reason, kind }] = await mapSettled([0], 1, worker);
      assert.deepEqual([status, kind], ["rejected", thrown?.status ? "throttled" : "permanent"]);
      assert.equal(reason, thrown);
    },
  );
}

scenario("an outcome tells its item, its kind and each attempt", async () => {
  const error = { status: 503 };
  const worker = (item, _index, { attempt }) =>
    sleep(attempt * 10).then(() => (attempt === 1 ? Promise.reject(error) : item.toUpperCase()));
  const [outcome] = await mapSettled(["a"], 1, worker, { idempotent: true });
  const { waitMs } = outcome.attempts[0];
  assert.deepEqual(outcome, {
    ok: true,
    status: "fulfilled",
    value: "A",
    item: "a",
    index: 0,
    kind: "ok",
    attempts: [
      { kind: "transient", status: 503, error, waitMs, durationMs: 10 },
      { kind: "ok", durationMs: 20 },
    ],
  });
  assert.ok(waitMs >= 85 && waitMs <= 170);
});

scenario("a Response that a worker returns is classified, and stays its value", async () => {
  const [outcome] = await mapSettled([0], 1, () => new Response("no", { status: 404 }));
  assert.deepEqual([outcome.status, outcome.kind], ["fulfilled", "permanent"]);
  assert.equal(await outcome.value.text(), "no");
});

scenario("a source that throws while a worker also fails loses no finished work", async () => {
  const broken = new Error("source");
  async function* source() {
    yield* range(5);
    throw broken;
  }
  const worker = (item) =>
    sleep(10).then(() => (item === 4 ? Promise.reject(new Error("w")) : item));
  const error = await failure(mapSettled(source(), 3, worker));
  assert.ok(error instanceof PacelineError);
  assert.deepEqual([error.code, error.cause], ["SOURCE_FAILED", broken]);
  assert.deepEqual(tally(error.outcomes), { fulfilled: 4, rejected: 1 });
  assert.equal(await failure(mapLimit(source(), 3, worker)), broken);
  await sleep(100);
});

scenario("a failure closes a lazy source", async () => {
  let closed = false;
  function* source() {
    try {
      yield* range(100);
    } finally {
      closed = true;
    }
  }
  await failure(mapLimit(source(), 2, () => Promise.reject(new Error("boom"))));
  await sleep(1);
  assert.ok(closed);
});

scenario("maxItems refuses a longer array before any call", async () => {
  const server = gauge();
  const error = await failure(mapSettled(range(4), 2, () => server.work(1), { maxItems: 3 }));
  assert.deepEqual([error.code, server.starts], ["TOO_MANY_ITEMS", []]);
  assert.equal((await mapLimit(range(3).values(), 2, String, { maxItems: 3 })).length, 3);
});

scenario("maxItems cuts a lazy source short, and keeps what was done", async () => {
  const error = await failure(mapSettled(range(9).values(), 2, String, { maxItems: 3 }));
  assert.deepEqual([error.code, tally(error.outcomes)], ["TOO_MANY_ITEMS", { fulfilled: 3 }]);
});

scenario("maxQueue refuses the calls beyond it, and no others", async () => {
  const { run } = createLimiter({ concurrency: 2, maxQueue: 3 });
  const results = await Promise.allSettled(range(7).map(() => run(() => sleep(10))));
  assert.deepEqual(
    results.map(({ reason }) => reason?.code),
    [...Array(5), "QUEUE_FULL", "QUEUE_FULL"],
  );
});

scenario("a batch waits its turn on a limiter with no queue", async () => {
  const limiter = createLimiter({ concurrency: 2, maxQueue: 0 });
  const batches = await Promise.all(
    range(2).map(() => mapSettled(range(9), limiter, () => sleep(5))),
  );
  assert.deepEqual(tally(batches.flat()), { fulfilled: 18 });
});

scenario("an option function that throws or gives a bad value fails only its item", async () => {
  const cost = (item) => (item === 1 ? -5 : 1);
  const outcomes = await mapSettled(range(3), 2, String, { cost });
  assert.deepEqual(tally(outcomes), { fulfilled: 2, rejected: 1 });
  assert.match(outcomes[1].reason.message, /^cost must be .*received -5/);
});

scenario("a call's run still works after its batch has ended", async () => {
  const [run] = await mapLimit([0], 1, (_item, _index, call) => call.run);
  await sleep(10);
  assert.equal(await run(() => sleep(5).then(() => "later")), "later");
});

scenario("a verdict does not let more items start after the first failure", async () => {
  let calls = 0;
  const worker = async (item) => {
    calls++;
    if (item === 0) throw new Error("boom");
  };
  await failure(mapLimit(range(99), 4, worker, { verdict: () => undefined }));
  await sleep(10);
  assert.equal(calls, 4);
});

scenario("a value made of a refusal is not ok, unless a later request succeeded", async () => {
  const fetch = async (url) =>
    url.endsWith("spent")
      ? Response.json(quotaError().body, { status: 429 })
      : Response.json("fine");
  const kindAfter = async (urls) => {
    const limiter = createLimiter({ concurrency: 1, fetch });
    const [{ status, kind }] = await mapSettled([0], limiter, async () => {
      const bodies = [];
      for (const url of urls) bodies.push(await (await limiter.fetch(url)).json());
      return bodies;
    });
    return [status, kind];
  };
  const [spent, other] = ["http://127.0.0.1:81/spent", "http://127.0.0.1:82/"];
  assert.deepEqual(await kindAfter([spent]), ["fulfilled", "quota"]);
  assert.deepEqual(await kindAfter([spent, other]), ["fulfilled", "ok"]);
});

scenario("an outcome is ok only if its item is done, whatever its status", async () => {
  const results = [
    () => undefined,
    () => new Response("found"),
    () => new Response("", { status: 404 }),
    () => Promise.reject({ status: 200 }),
  ];
  const outcomes = await mapSettled(results, 4, (result) => result());
  assert.deepEqual(
    outcomes.map(({ ok, status }) => `${ok} ${status}`),
    ["true fulfilled", "true fulfilled", "false fulfilled", "false rejected"],
  );
  const [skipped] = await mapSettled([1], 1, String, { stopSignal: AbortSignal.abort() });
  assert.equal(skipped.ok, false);
});
