import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled } from "paceline";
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

const idempotent = { idempotent: true, maxAttempts: 3 };

/** The times at which a worker that always throws `error` is called. */
async function callTimes(error, options) {
  const times = [];
  const worker = () => {
    times.push(performance.now());
    throw error;
  };
  assert.equal(await failure(mapLimit([0], 1, worker, options)), error);
  return times;
}

scenario("a 401 is tried once", async () => {
  assert.equal((await callTimes(httpError(401), idempotent)).length, 1);
});

scenario("a wrapper error whose cause has status 400 is tried once", async () => {
  assert.equal((await callTimes(new Error("w", { cause: httpError(400) }), idempotent)).length, 1);
});

scenario("with maxAttempts: 3, a 503 is sent 3 times in all, counting the first call", async () => {
  assert.equal((await callTimes(httpError(503), idempotent)).length, 3);
});

for (const status of [429, 503]) {
  scenario(`a worker not declared idempotent runs once after a ${status}`, async () => {
    assert.equal((await callTimes(httpError(status), {})).length, 1);
    assert.equal((await callTimes(httpError(status), { idempotent: false })).length, 1);
  });
}

scenario("backoff doubles, within its jitter, up to 30 s", async () => {
  const times = await callTimes(httpError(500), { ...idempotent, maxAttempts: 10 });
  for (let retry = 1; retry < 10; retry++) {
    const [wait, most] = [times[retry] - times[retry - 1], Math.min(250 * 2 ** retry, 30_000)];
    assert.ok(wait >= most / 2 && wait <= most, `retry ${retry} waited ${wait}`);
  }
});

scenario("calls that fail together do not return together", async () => {
  const worker = (item, _index, { attempt }) =>
    attempt === 1 && item % 2 ? Promise.reject(httpError(500)) : performance.now();
  assert.ok(new Set(await mapLimit(range(40), 40, worker, idempotent)).size > 10);
});

scenario("one error object, thrown by every call, is retried for each", async () => {
  const error = httpError(500);
  const worker = (item) => sleep(100 + 70 * item).then(() => Promise.reject(error));
  const outcomes = await mapSettled(range(5), 4, worker, idempotent);
  assert.deepEqual(
    outcomes.map(({ attempts }) => attempts.length),
    range(5).fill(3),
  );
});

/** Half of 2,000 items fail every time, in a scope that keeps serving the rest. */
async function spendBudget(limiter) {
  const server = gauge();
  const worker = (item) => server.work(20).then(() => item % 2 && Promise.reject(httpError(500)));
  await mapSettled(range(2000), limiter, worker);
  return server.starts.length;
}

scenario("1,000 items that always fail are sent 3 to 4 times, and lose no other", async () => {
  const server = gauge();
  const worker = (item) => server.work(20).then(() => item % 2 && Promise.reject(httpError(500)));
  const outcomes = await mapSettled(range(2000), 16, worker, { idempotent: true });
  assert.deepEqual(tally(outcomes), { fulfilled: 1000, rejected: 1000 });
  assertWithin(server.starts.length, 4000, 5000);
});

scenario("a spent retry budget delays retries, and drops none", async (clock) => {
  const worker = (item, _index, { attempt }) =>
    sleep(20).then(() => item % 8 && attempt < 4 && Promise.reject(httpError(500)));
  const outcomes = await mapSettled(range(800), 16, worker, { idempotent: true });
  assert.deepEqual(tally(outcomes), { fulfilled: 800 });
  assert.ok(clock.elapsed > 20_000, `${clock.elapsed} ms`);
});

scenario("retries that work do not use up the budget", async () => {
  const worker = (_item, _index, { attempt }) => attempt === 1 && Promise.reject(httpError(500));
  assert.deepEqual(tally(await mapSettled(range(2000), 16, worker, idempotent)), {
    fulfilled: 2000,
  });
});

scenario("the budget comes back with time", async () => {
  const limiter = createLimiter({ concurrency: 16, ...idempotent });
  const broken = () => Promise.reject(httpError(500));
  await spendBudget(limiter);
  await sleep(60_000);
  assert.equal((await mapSettled([0], limiter, broken))[0].attempts.length, 3);
});

scenario(
  "the idempotency key is the same on each attempt, and differs between items and batches",
  async () => {
    async function keys(options) {
      const seen = [[], []];
      const worker = (item, _index, call) =>
        seen[item].push(call.idempotencyKey) && Promise.reject(httpError(500));
      await mapSettled([0, 1], 2, worker, { ...idempotent, ...options });
      return seen.flat();
    }
    const [first, second] = [await keys(), await keys()];
    assert.deepEqual(first, [...Array(3).fill(first[0]), ...Array(3).fill(first[3])]);
    assert.equal(new Set([...first, ...second]).size, 4);
    assert.deepEqual(await keys({ job: "j" }), await keys({ job: "j" }));
  },
);

scenario("a named job's keys never change, and any text makes a safe header", async () => {
  const keyOf = (job, key) =>
    mapLimit([key], 1, (_item, _index, call) => call.idempotencyKey, { job, key: (item) => item });
  assert.deepEqual(await keyOf("invoices", 42), ["1fa45041e9b3d964c785c33dce8ab9aa"]);
  assert.match((await keyOf("a\r\nb: c", `\ud800é${"x".repeat(9999)}`))[0], /^[0-9a-f]{32}$/);
  assert.notDeepEqual(await keyOf("a:b", "c"), await keyOf("a", "b:c"));
});

scenario(
  "a 429 with Retry-After: 2 gives one bounded wait in which nothing else starts",
  async () => {
    const server = gauge();
    const worker = async (item, _index, { attempt }) => {
      await server.work(item === 0 ? 10 : 100);
      if (item === 0 && attempt === 1) throw httpError(429, { "retry-after": "2" });
    };
    await mapLimit(range(12), 4, worker, idempotent);
    const resumed = server.starts[4];
    assert.deepEqual(server.starts.slice(0, 4), [0, 0, 0, 0]);
    assert.ok(resumed >= 2010 && resumed < 2600, `resumed at ${resumed}`);
  },
);

scenario("a shorter hint does not shorten a pause, and other scopes go on", async () => {
  const limiter = createLimiter({ concurrency: 4 });
  const [paused, other] = [gauge(), gauge()];
  const worker = async (item) => {
    await paused.work(10 + item);
    if (item < 2) throw httpError(429, { "retry-after": item === 0 ? "2" : "1" });
  };
  const batch = mapSettled(range(40), limiter, worker, { scope: "a" });
  await sleep(100);
  await mapLimit(range(8), limiter, () => other.work(10), { scope: "b" });
  await batch;
  assert.deepEqual(
    paused.starts.filter((at) => at >= 10 && at < 2010),
    [],
  );
  assert.equal(other.starts.at(-1), 110);
});

scenario("one paused scope does not hold up the rest of a batch", async () => {
  const healthy = gauge();
  const worker = (item) =>
    item === 0
      ? Promise.reject(httpError(429, { "retry-after": "60" }))
      : item % 2 && healthy.work(10);
  await mapSettled(range(100), 2, worker, { scope: (item) => (item % 2 ? "healthy" : "paused") });
  assert.ok(healthy.starts.at(-1) < 1000);
});

scenario("an endless source does not hold a retry back", async (clock) => {
  const controller = new AbortController();
  function* source() {
    for (let item = 0; ; item++) yield item;
  }
  const worker = async (item, _index, { attempt }) => {
    if (item === 0 && attempt < 3) throw httpError(429, { "retry-after": "1" });
    if (item === 0) controller.abort();
    await sleep(1000);
  };
  const limit = { concurrency: 2, maxWait: 20_000 };
  const options = { ...idempotent, stopSignal: controller.signal };
  const { outcomes } = await failure(mapSettled(source(), limit, worker, options));
  assert.equal(outcomes[0].status, "fulfilled");
  assert.ok(clock.elapsed < 60_000);
});

scenario(
  "when a quota runs out after 150 of 300, the 150 are kept and the rest skipped",
  async () => {
    let calls = 0;
    const worker = async () => {
      const isSpent = ++calls > 150;
      await sleep(50);
      if (isSpent) throw quotaError();
    };
    const outcomes = await mapSettled(range(300), 16, worker, idempotent);
    assert.ok(calls <= 166, `${calls} calls`);
    assert.deepEqual(tally(outcomes), {
      fulfilled: 150,
      rejected: calls - 150,
      SKIPPED: 300 - calls,
    });
    assert.deepEqual([outcomes[299].kind, outcomes[299].reason.cause.code], ["quota", "QUOTA"]);
  },
);

scenario("mapLimit rejects with the provider's own quota error", async () => {
  const error = quotaError();
  const limiter = createLimiter({ concurrency: 1, requestsPerSecond: 1 });
  assert.equal(await failure(mapLimit(range(9), limiter, () => Promise.reject(error))), error);
});

scenario("a quota stops only its scope's part of a batch", async () => {
  const worker = (item) => sleep(10).then(() => item % 2 && Promise.reject(quotaError()));
  const outcomes = await mapSettled(range(4000), 2, worker, { scope: (item) => `key${item % 2}` });
  assert.deepEqual(tally(outcomes), { fulfilled: 2000, rejected: 1, SKIPPED: 1999 });
});

scenario("a limiter recovers from a quota by itself, with one call to check", async () => {
  const { run, stats } = createLimiter({ concurrency: 4 });
  await failure(run(() => Promise.reject(quotaError())));
  const { code, retryAt } = await failure(run(() => assert.fail("started")));
  assert.deepEqual([code, stats().limitedBy], ["QUOTA", "quota"]);
  await sleep(retryAt - Date.now());
  const server = gauge();
  await Promise.all(range(5).map(() => run(() => server.work(10))));
  assert.deepEqual(
    server.starts.map((at) => at - server.starts[0]),
    [0, 10, 10, 10, 10],
  );
});

scenario("a wait over maxWait fails calls at once, and is never shortened", async (clock) => {
  const limiter = createLimiter({ concurrency: 1, ...idempotent });
  const refusal = httpError(429, { "retry-after": "3600" });
  const [first, second] = await mapSettled(range(2), limiter, () => Promise.reject(refusal));
  assert.deepEqual(
    [first.reason.code, first.reason.cause, clock.elapsed],
    ["WAIT_TOO_LONG", refusal, 0],
  );
  assert.equal(second.reason.cause.code, "WAIT_TOO_LONG");
  assert.ok(first.reason.retryAt >= Date.now() + 3_600_000);
  await sleep(3_599_000);
  assert.equal((await failure(limiter.run(String))).code, "WAIT_TOO_LONG");
  await sleep(first.reason.retryAt - Date.now());
  assert.equal(await limiter.run(() => "again"), "again");
});

for (const [name, headers] of [
  ["no hint", {}],
  ["a hint", { "retry-after": "1" }],
]) {
  scenario(`a provider that refuses for ever, with ${name}, ends the batch`, async (clock) => {
    const limiter = createLimiter({ concurrency: 8, maxWait: 60_000, ...idempotent });
    const outcomes = await mapSettled(range(5000), limiter, () =>
      Promise.reject(httpError(429, headers)),
    );
    assert.equal(outcomes[3000].reason.cause.code, "WAIT_TOO_LONG");
    assert.ok(clock.elapsed < 120_000, `took ${clock.elapsed}`);
    await sleep(120_000);
    assert.equal(await limiter.run(() => "again"), "again");
  });
}

scenario("nothing starts while the body of a 429 is still arriving", async () => {
  const slowBody = new ReadableStream({
    start: (stream) => void sleep(500).then(() => stream.close()),
  });
  const refusal = new Response(slowBody, { status: 429, headers: { "retry-after": "2" } });
  const starts = [];
  await mapSettled(range(6), 2, (item) => {
    starts.push(performance.now());
    return item === 0 ? refusal : sleep(100);
  });
  assert.ok(starts[2] >= 2000, `the third call started at ${starts[2]}`);
});
