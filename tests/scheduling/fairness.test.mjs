import assert from "node:assert/strict";
import { createLimiter, mapLimit } from "paceline";
import { gauge, httpError, range, scenario, sleep } from "../support/scenario.mjs";

/** Work that notes its name as it starts. */
function journal() {
  const names = [];
  const work = (name) => async () => {
    names.push(name);
    await sleep(1);
  };
  return { names, work };
}

scenario(
  "a high-priority call behind 10,000 queued ones starts in the next free slot",
  async () => {
    const { run } = createLimiter({ concurrency: 2 });
    const { names, work } = journal();
    const backlog = Promise.all(range(10_000).map(() => run(work("low"))));
    await sleep(3);
    const startedBefore = names.length;
    await run(work("high"), { priority: 1 });
    assert.equal(names.indexOf("high"), startedBefore);
    await backlog;
  },
);

scenario("calls start by priority, across scopes, and in order of arrival within one", async () => {
  const limiter = createLimiter({ concurrency: 1 });
  const { names, work } = journal();
  const calls = [
    [0, "a"],
    [-1, "b"],
    [2.5, "b"],
    [0, "a"],
    [7, "a"],
  ];
  await Promise.all(
    calls.map(([priority, scope], id) => limiter.run(work(id), { priority, scope })),
  );
  assert.deepEqual(names, [4, 2, 0, 3, 1]);
});

scenario("a tenant with 10 calls is not held behind one with 10,000", async () => {
  const { run } = createLimiter({ concurrency: 2 });
  const { names, work } = journal();
  await Promise.all([
    ...range(10_000).map(() => run(work("big"), { tenant: "big" })),
    ...range(10).map(() => run(work("small"), { tenant: "small" })),
  ]);
  assert.equal(names.lastIndexOf("small"), 19);
});

scenario("by fanning out, a tenant gains no turns at any slot but its task's own", async () => {
  const { run } = createLimiter({ concurrency: 2 });
  const { names, work } = journal();
  const fanOut = () => Promise.all(range(500).map(() => run(work("big"))));
  await Promise.all([
    run(fanOut, { tenant: "big" }),
    ...range(10).map(() => run(work("small"), { tenant: "small" })),
  ]);
  assert.ok(names.lastIndexOf("small") < 40, `${names.lastIndexOf("small")}`);
});

scenario("batches on one limiter take turns with each other and with single calls", async () => {
  const limiter = createLimiter({ concurrency: 4 });
  const { names, work } = journal();
  await Promise.all([
    ...range(300).map(() => limiter.run(work("run"))),
    mapLimit(range(300), limiter, work("first")),
    mapLimit(range(300), limiter, work("second")),
  ]);
  for (const name of ["run", "first", "second"]) {
    const share = names.slice(0, 300).filter((other) => other === name).length;
    assert.ok(Math.abs(share - 100) <= 5, `${name} had ${share} of 300`);
  }
});

scenario("an urgent task and its request go ahead of requests that are backed up", async () => {
  const urls = [];
  const fetch = async (url) => {
    urls.push(url);
    await sleep(10);
    return new Response(null);
  };
  const limiter = createLimiter({ concurrency: 1, fetch });
  const backlog = Promise.all(range(50).map(() => limiter.fetch("http://127.0.0.1/bulk")));
  await sleep(5);
  const ordinary = limiter.run(() => urls.length);
  await limiter.run(() => limiter.fetch("http://127.0.0.1/urgent"), { priority: 1 });
  assert.equal(urls.indexOf("http://127.0.0.1/urgent"), 1);
  assert.equal(await ordinary, 51, "no ordinary task starts while requests are backed up");
  await backlog;
});

scenario("configure raises and lowers the cap of a running batch", async () => {
  const limiter = createLimiter({ concurrency: 2 });
  const server = gauge();
  const batch = mapLimit(range(40), limiter, () => server.work(100));
  await sleep(50);
  limiter.configure({ concurrency: 6 });
  await sleep(10);
  assert.equal(server.open, 6);
  limiter.configure({ concurrency: 1 });
  await sleep(200);
  server.peak = 0;
  await batch;
  assert.equal(server.peak, 1);
});

scenario("pause starts nothing until resume, and lets running calls finish", async () => {
  const limiter = createLimiter({ concurrency: 2 });
  const { pause, resume, stats } = limiter;
  const server = gauge();
  const batch = mapLimit(range(4), limiter, () => server.work(100));
  await sleep(50);
  pause();
  await sleep(950);
  assert.deepEqual([stats().running, stats().waiting, stats().limitedBy], [0, 2, "paused"]);
  resume();
  await batch;
  assert.deepEqual(server.starts, [0, 0, 1000, 1000]);
});

scenario("a limiter that is paused before its first call stays paused", async (clock) => {
  const { pause, resume, run } = createLimiter({ concurrency: 1 });
  pause();
  setTimeout(resume, 500);
  await run(() => {});
  assert.equal(clock.elapsed, 500);
});

scenario(
  "stats count calls as soon as they are submitted, and say what holds them up",
  async () => {
    const { run, stats } = createLimiter({ concurrency: 2 });
    const calls = range(5).map((id) =>
      run(() =>
        sleep(100).then(() => id === 0 && Promise.reject(httpError(429, { "retry-after": "3" }))),
      ),
    );
    const results = Promise.allSettled(calls);
    assert.equal(stats().waiting, 5);
    await sleep(50);
    assert.partialDeepStrictEqual(stats(), { running: 2, waiting: 3, limitedBy: "concurrency" });
    await sleep(100);
    assert.partialDeepStrictEqual(stats(), { running: 0, throttled: 1, limitedBy: "throttled" });
    assert.ok(stats().limitedUntil >= Date.now() + 2950);
    assert.equal(stats("another scope").limitedBy, undefined);
    await results;
    assert.partialDeepStrictEqual(stats().tasks, { waiting: 0, succeeded: 4, failed: 1 });
  },
);

scenario("a batch's own items go by priority, wherever they stand in the array", async () => {
  const { names, work } = journal();
  await mapLimit(range(10_000), 2, (item) => work(item)(), {
    priority: (item) => Number(item === 9999),
  });
  assert.ok(names.indexOf(9999) <= 2);
});

scenario("a batch of higher priority keeps each slot that it frees", async () => {
  const limiter = createLimiter({ concurrency: 1 });
  const order = [];
  const note = (name) => () => sleep(10).then(() => order.push(name));
  const batch = mapLimit(range(3), limiter, note("low"), { priority: -1 });
  await mapLimit(range(3), limiter, note("high"));
  await batch;
  assert.deepEqual(order, ["high", "high", "high", "low", "low", "low"]);
});
