import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { test } from "node:test";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { failure, gauge, httpError, range, scenario, sleep } from "../support/scenario.mjs";
import { withoutAsyncContext } from "../support/subprocess.mjs";

scenario("two tasks that each wait for a subtask finish under a cap of 2", async () => {
  const { run } = createLimiter({ concurrency: 2 });
  const server = gauge();
  await Promise.all(range(2).map(() => run(() => run(() => server.work(10)))));
  assert.deepEqual([server.starts.length, server.peak], [2, 2]);
});

for (const [name, inner] of [
  ["limiter", (limiter) => limiter],
  ["call", (_, call) => call],
]) {
  scenario(`three levels of fan-out through ${name} peak at exactly 3`, async () => {
    const limiter = createLimiter({ concurrency: 3 });
    const server = gauge();
    const fanOut = (limit, depth) =>
      mapLimit(range(4), limit, async (item, _index, call) => {
        await server.work(5 + item);
        if (depth < 3) await fanOut(inner(limiter, call), depth + 1);
        await server.work(7);
      });
    await fanOut(limiter, 1);
    assert.deepEqual([server.starts.length, server.peak], [2 * (4 + 16 + 64), 3]);
  });
}

test("without AsyncLocalStorage, nested batches and a batch's fetches all finish", () => {
  const output = withoutAsyncContext(`
    const [nested, fetched] = [mockVendor(), mockVendor()];
    const fanOut = (limit, depth) => mapLimit([1, 2, 3, 4], limit, (item, _, call) =>
      depth < 3 ? fanOut(call, depth + 1) : nested.call(item));
    await fanOut(createLimiter({ concurrency: 3 }), 1);
    const limiter = createLimiter({ concurrency: 3, fetch: fetched.fetch });
    await mapLimit(Array(20).keys(), limiter, async () => (await limiter.fetch(fetched.url)).text());
    console.log(backend(), nested.count(), nested.peak, fetched.count(), fetched.peak);`);
  assert.equal(output, `${process.env.PACELINE_BACKEND || "native"} 64 3 20 3`);
});

scenario("nesting is seen through another limiter and through a plain batch", async () => {
  const [outer, middle] = range(2).map(() => createLimiter({ concurrency: 1 }));
  const innermost = () => outer.run(() => "deep");
  assert.deepEqual(await outer.run(() => middle.run(() => mapLimit([0], 1, innermost))), ["deep"]);
});

scenario("a chain of 5,000 nested tasks finishes under a cap of 1", async () => {
  const descend = (call, depth) =>
    depth === 0 ? "bottom" : call.run((next) => descend(next, depth - 1));
  assert.equal(await descend(createLimiter({ concurrency: 1 }), 5000), "bottom");
});

scenario("work that has begun ends before more begins", async () => {
  const { run } = createLimiter({ concurrency: 2 });
  let [open, mostOpen] = [0, 0];
  const parent = async () => {
    mostOpen = Math.max(mostOpen, ++open);
    await run(() => sleep(10));
    open--;
  };
  await Promise.all(range(100).map(() => run(parent)));
  assert.equal(mostOpen, 2);
});

scenario("a deadline does not count the queueing of children or grandchildren", async (clock) => {
  const limiter = createLimiter({ concurrency: 1, timeout: 250 });
  await limiter.run(() =>
    limiter.run(() => mapLimit(range(20), limiter, () => sleep(100)).then(() => 0)),
  );
  assert.equal(clock.elapsed, 2000);
});

scenario("a deadline goes on from where it stood once the children have started", async (clock) => {
  const { run } = createLimiter({ concurrency: 1 });
  const parent = async ({ signal }) => {
    await sleep(60);
    await Promise.all([run(() => sleep(500)), run(() => sleep(10))]);
    await sleep(9000, signal);
  };
  assert.equal((await failure(run(parent, { timeout: 100 }))).code, "TIMEOUT");
  assert.equal(clock.elapsed, 600);
});

scenario("a task lends its slot, but not its rate charge", async (clock) => {
  const { run } = createLimiter({ concurrency: 1, requestsPerSecond: 1 });
  await run(() => run(() => {}));
  assert.equal(clock.elapsed, 1000);
});

scenario("children that outlive their parent do not raise the cap", async () => {
  const { run, stats } = createLimiter({ concurrency: 2 });
  const [server, children] = [gauge(), []];
  await Promise.all(range(6).map(() => run(() => void children.push(run(() => server.work(10))))));
  await Promise.all(children);
  assert.deepEqual([server.peak, stats().running], [2, 0]);
});

scenario("a parent's timeout aborts what it submitted through its call", async () => {
  const { run } = createLimiter({ concurrency: 1 });
  let child;
  const parent = (call) => (child = call.run(({ signal }) => sleep(9000, signal)));
  const error = await failure(run(parent, { timeout: 100 }));
  assert.equal(await failure(child), error);
});

scenario("what an inner task gave up on, the outer does not retry", async () => {
  const limiter = createLimiter({ concurrency: 2, idempotent: true, maxAttempts: 3 });
  let calls = 0;
  const refused = () => ++calls && Promise.reject(httpError(429, { "retry-after": "1" }));
  const [outcome] = await mapSettled([0], limiter, () => limiter.run(refused));
  assert.deepEqual([calls, limiter.stats().throttled, outcome.kind], [3, 3, "throttled"]);
});

scenario("every attempt sees its submitter's async context", async () => {
  const storage = new AsyncLocalStorage();
  const limiter = createLimiter({ concurrency: 2, idempotent: true });
  const seen = range(20).map(() => []);
  const attemptFor = (caller) => async (call) => {
    seen[caller].push(storage.getStore());
    await sleep(5 + caller);
    if (caller % 3 === 0 && call.attempt === 1) throw httpError(500);
  };
  const ways = [
    (task) => limiter.run(task),
    (task) => mapLimit([0, 1], limiter, (_item, _index, call) => task(call)),
    (task) => mapLimit([0, 1, 2], 2, (_item, _index, call) => task(call), { idempotent: true }),
  ];
  await Promise.all(
    range(20).map((caller) => storage.run(caller, ways[(caller % 4) % 3], attemptFor(caller))),
  );
  for (const [caller, values] of seen.entries())
    assert.deepEqual(new Set(values), new Set([caller]));
});

scenario("a context that a worker enters does not reach later items", async () => {
  const storage = new AsyncLocalStorage();
  const worker = (item, _index, call) => {
    const seen = storage.getStore();
    return storage.run(`item ${item}`, () => call.run(() => sleep(5))).then(() => seen);
  };
  assert.deepEqual(
    await storage.run("batch", mapLimit, range(4), 1, worker),
    range(4).fill("batch"),
  );
});

for (const [name, limit] of [
  ["a limiter", () => createLimiter({ concurrency: 2 })],
  ["a number", () => 2],
]) {
  scenario(`an inner worker may use the outer call, under ${name}`, async () => {
    const server = gauge();
    await mapLimit(range(3), limit(), (_item, _index, call) =>
      mapLimit(range(3), call, () => mapLimit(range(3), call, () => server.work(10))),
    );
    assert.deepEqual([server.starts.length, server.peak], [27, 2]);
  });
}

scenario("a task that has timed out can still submit its cleanup", async (clock) => {
  const { run } = createLimiter({ concurrency: 1 });
  let cleanup;
  const task = ({ signal }) => sleep(9000, signal).finally(() => (cleanup = run(() => "clean")));
  await failure(run(task, { timeout: 50 }));
  assert.deepEqual([await run(() => "next"), await cleanup, clock.elapsed], ["next", "clean", 50]);
});

scenario("an abort reaches the end of a chain of 5,000 nested tasks", async () => {
  const controller = new AbortController();
  let leaf;
  const descend = (call, depth) =>
    depth > 0 ? call.run((next) => descend(next, depth - 1)) : sleep(9000, (leaf = call.signal));
  setTimeout(() => controller.abort(), 100);
  const { run } = createLimiter({ concurrency: 1 });
  await failure(run((call) => descend(call, 5000), { signal: controller.signal }));
  assert.ok(leaf.aborted);
});

scenario("a nested task stays in its parent's scope", async () => {
  const limiter = createLimiter({ concurrency: 2 });
  const refused = () => Promise.reject(httpError(429, { "retry-after": "30" }));
  await failure(limiter.run((call) => call.run(refused), { scope: "a" }));
  assert.equal(await limiter.run((call) => call.run(() => performance.now()), { scope: "b" }), 0);
  assert.equal(limiter.stats("a").limitedBy, "throttled");
});

scenario("a 429 that comes through an inner plain batch pauses the limiter around it", async () => {
  const events = [];
  const options = { onEvent: ({ type }) => events.push(type) };
  const { run } = createLimiter({ concurrency: 2, ...options });
  const refused = () => Promise.reject(httpError(429, { "retry-after": "30" }));
  await failure(run(() => mapLimit([0], 2, refused, options)));
  assert.ok((await run(() => performance.now())) >= 30_000);
  assert.equal(events.filter((type) => type === "throttled").length, 1);
});

scenario("a stream that is read inside a task is nested in it", async () => {
  const limiter = createLimiter({ concurrency: 1 });
  const stream = mapStream(range(3), limiter, String);
  assert.equal((await limiter.run(() => Array.fromAsync(stream))).length, 3);
});

scenario("readers of large bodies may run tasks while more requests are queued", async (clock) => {
  const megabyte = new Uint8Array(2 ** 20);
  const fetch = async () => new Response(ReadableStream.from(range(24).map(() => megabyte)));
  const limiter = createLimiter({ concurrency: 1, fetch });
  async function download() {
    const { body } = await limiter.fetch("http://127.0.0.1/");
    for await (const _ of body) await limiter.run(() => sleep(1));
  }
  await Promise.all([download(), download()]);
  assert.ok(clock.elapsed < 1000);
});

scenario("a lazy source is pulled in its own submitter's async context", async () => {
  const storage = new AsyncLocalStorage();
  const limiter = createLimiter({ concurrency: 8 });
  function* contexts() {
    for (const _ of range(20)) yield storage.getStore();
  }
  const gates = range(20).map((at) => sleep(10 * (at + 1)));
  const worker = (context, index) => gates[index].then(() => context);
  const batches = ["a", "b"].map((name) =>
    storage.run(name, mapLimit, contexts(), limiter, worker),
  );
  assert.deepEqual(await Promise.all(batches), [range(20).fill("a"), range(20).fill("b")]);
});

for (const concurrency of [2, 3]) {
  scenario(`${concurrency} workers that each ask two paced hosts at once all finish`, async () => {
    const fetch = () => sleep(20).then(() => new Response());
    const perScope = () => ({ requestsPerSecond: 1 });
    const ask = (call, host) => call.fetch(`https://host${host % 7}.example.com/`);
    const worker = (item, _index, call) => Promise.all([ask(call, item), ask(call, item + 1)]);
    const limiter = createLimiter({ concurrency, fetch, perScope });
    assert.equal((await mapLimit(range(100), limiter, worker)).length, 100);
  });
}
