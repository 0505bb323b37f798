// Calls that wait on one scope keep no other from using the cap.

import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { census, hosts, refusal, reply, urlOf } from "../support/hosts.mjs";
import { failure, gauge, httpError, range, scenario, sleep, tally } from "../support/scenario.mjs";

/** Host "slow" refuses its first requests, and asks for two minutes. */
const pausing = () =>
  hosts((host) => (host === "slow" && performance.now() < 1000 ? refusal(120) : undefined));
const hostOf = (item) => (item % 5 === 0 ? "slow" : `h${item % 5}`);
const lastBesideSlow = ({ sends }) => sends.findLast(({ host }) => host !== "slow").endedAt;

const WAYS = {
  "an array": (limiter, work) => mapLimit(range(300), limiter, work),
  "a generator": (limiter, work) => mapLimit(range(300).values(), limiter, work),
  "a stream": (limiter, work) => Array.fromAsync(mapStream(range(300), limiter, work)),
  "items with priorities": (limiter, work) =>
    mapLimit(range(300), limiter, work, { priority: (item) => -item }),
  "tasks submitted together": ({ run }, work) =>
    Promise.all(range(300).map((item) => run(() => work(item)))),
  "a nested batch": (limiter, work) => limiter.run(() => mapLimit(range(300), limiter, work)),
  "a task for each item": (limiter, work) =>
    mapLimit(range(300), limiter, (item) => limiter.run(() => work(item))),
};

for (const [name, fanOut] of Object.entries(WAYS)) {
  scenario(`one paused host does not stall the others, in ${name}`, async () => {
    const world = pausing();
    const limiter = createLimiter({ concurrency: 6, fetch: world.fetch });
    await fanOut(limiter, (item) => limiter.fetch(urlOf(hostOf(item))));
    assert.ok(lastBesideSlow(world) < 5000, `${lastBesideSlow(world)} ms`);
    assert.equal(world.peak.all, 6);
  });

  scenario(`on one paused host, ${name} has no more workers than the cap`, async () => {
    const [world, workers] = [pausing(), census()];
    const limiter = createLimiter({ concurrency: 6, fetch: world.fetch });
    await fanOut(
      limiter,
      workers.of(() => limiter.fetch(urlOf("slow"))),
    );
    assert.deepEqual([workers.runs, workers.peak], [300, 6]);
  });
}

scenario(
  "workers that all need the paused host do not pile up, whatever else they use",
  async () => {
    const world = hosts((host) =>
      host === "slow" && Math.abs(performance.now() - 1000) < 200 ? refusal(120) : undefined,
    );
    const workers = census();
    const scrapeAndSummarise = async (item, _index, call) => {
      await call.fetch(urlOf(`page${item}`));
      await call.fetch(urlOf("slow"));
    };
    await mapLimit(
      range(200),
      { concurrency: 6, fetch: world.fetch },
      workers.of(scrapeAndSummarise),
    );
    assert.equal(workers.peak, 6);
  },
);

scenario("a batch parks at most 1,024 workers beyond its cap", async () => {
  const [world, workers] = [pausing(), census()];
  const worker = workers.of((item, _index, call) => call.fetch(urlOf(item % 2 ? "slow" : "quick")));
  await mapLimit(range(3000), { concurrency: 8, fetch: world.fetch }, worker);
  assert.equal(workers.peak, 1024 + 8);
});

scenario("parked workers come back within the cap", async () => {
  const [world, afterwards] = [pausing(), gauge()];
  await mapLimit(range(200), { concurrency: 4, fetch: world.fetch }, async (item, _index, call) => {
    await call.fetch(urlOf(hostOf(item)));
    await afterwards.work(2000);
  });
  assert.equal(afterwards.peak, 4);
});

scenario("a parked worker comes back even if every slot is waiting for it", async (clock) => {
  const world = hosts(() => (performance.now() < 500 ? refusal(1) : undefined));
  const limiter = createLimiter({ concurrency: 1, fetch: world.fetch });
  const token = limiter.run(() => limiter.fetch(urlOf("auth")));
  await sleep(200);
  assert.equal((await limiter.run(() => token)).status, 200);
  assert.ok(clock.elapsed < 10_000, `${clock.elapsed} ms`);
});

scenario(
  "a batch that is all parked leaves the whole cap to another, and to later tasks",
  async () => {
    const [world, other] = [pausing(), gauge()];
    const limiter = createLimiter({ concurrency: 4, fetch: world.fetch });
    const parked = mapLimit(range(20), limiter, () => limiter.fetch(urlOf("slow")));
    await sleep(500);
    await mapLimit(range(8), limiter, () => other.work(100));
    await limiter.run(() => other.work(100));
    assert.deepEqual([other.peak, performance.now()], [4, 800]);
    await parked;
  },
);

scenario("a parent whose child's scope is paused does not hold a slot meanwhile", async () => {
  const { run } = createLimiter({ concurrency: 1 });
  await failure(run(() => Promise.reject(httpError(429, { "retry-after": "60" })), { scope: "a" }));
  const parent = run(() => run(() => performance.now(), { scope: "a" }));
  await sleep(10);
  assert.equal(await run(() => performance.now(), { scope: "b" }), 10);
  assert.ok((await parent) >= 60_000);
});

scenario("a stream whose items name their scopes reads past those that are paused", async () => {
  const healthy = gauge();
  const worker = (item) =>
    item === 0
      ? Promise.reject(httpError(429, { "retry-after": "60" }))
      : item % 2 && healthy.work(10);
  await Array.fromAsync(mapStream(range(100), 2, worker, { scope: (item) => `s${item % 2}` }));
  assert.ok(healthy.starts.at(-1) < 1000, `${healthy.starts.at(-1)} ms`);
});

scenario("each scope has a retry budget of its own", async () => {
  const limiter = createLimiter({ concurrency: 16, idempotent: true });
  const flaky = ({ attempt }) => attempt > 2 || Promise.reject(httpError(500));
  const broken = (item) => (item % 2 ? Promise.reject(httpError(500)) : sleep(1));
  await mapSettled(range(2000), limiter, broken, { scope: "a" });
  assert.equal(await limiter.run(flaky, { scope: "b" }), true);
});

for (const header of ["x-should-retry", "stripe-should-retry"]) {
  scenario(`a 429 with ${header}: false is not retried, but pauses its scope`, async () => {
    const world = hosts(() => reply(429, { "retry-after": "30", [header]: "false" }));
    const outcomes = await mapSettled(
      range(3),
      { concurrency: 1, fetch: world.fetch },
      (_item, _index, call) => call.fetch(urlOf("a")),
    );
    assert.deepEqual(
      outcomes.map(({ kind }) => kind),
      range(3).fill("permanent"),
    );
    assert.ok(world.sends.length === 3 && world.sends[1].at >= 30_000);
  });
}

// perScope

scenario("perScope gives each host a cap within the limiter's", async () => {
  const world = hosts();
  const perScope = (name) => ({ concurrency: name.includes("//h0.") ? 1 : 2 });
  const limit = { concurrency: 8, fetch: world.fetch, perScope };
  await mapLimit(range(100), limit, (item, _index, call) => call.fetch(urlOf(`h${item % 10}`)));
  assert.deepEqual([world.peak.h0, world.peak.all], [1, 8]);
  assert.ok(range(10).every((host) => world.peak[`h${host}`] <= 2));
});

scenario(
  "a scope at its ceiling holds up no other, and a task and its request count once",
  async () => {
    const world = hosts();
    const perScope = (name) => (name === "slow" ? { requestsPerSecond: 2 } : undefined);
    const limiter = createLimiter({ concurrency: 4, fetch: world.fetch, perScope });
    const scope = (item) => (item % 4 ? "quick" : "slow");
    await mapLimit(range(80), limiter, (item) => limiter.fetch(urlOf(scope(item))), { scope });
    assert.ok(lastBesideSlow(world) < 2500, `${lastBesideSlow(world)} ms`);
    assert.ok(Math.abs(world.sendsTo("slow").at(-1).at - 9000) < 500);
    assert.partialDeepStrictEqual(limiter.stats("slow"), {
      requestsPerSecond: 2,
      source: "options",
    });
  },
);

scenario("nested tasks finish under a scope's cap of 1, also across scopes", async () => {
  const { run } = createLimiter({ concurrency: 8, perScope: () => ({ concurrency: 1 }) });
  const inScope = { a: gauge(), b: gauge() };
  const pair = (outer, inner) =>
    run(() => run(() => inScope[inner].work(10), { scope: inner }), { scope: outer });
  await Promise.all([pair("a", "b"), pair("b", "a"), pair("a", "a"), pair("b", "b")]);
  assert.deepEqual([inScope.a.peak, inScope.b.peak], [1, 1]);
});

scenario("a scope whose slots are all held by hung calls is written off alone", async () => {
  const { run } = createLimiter({
    concurrency: 4,
    timeout: 100,
    perScope: () => ({ concurrency: 1 }),
  });
  const hung = range(2).map(() => run(() => new Promise(() => {}), { scope: "a" }));
  const other = run(() => sleep(5000), { scope: "b", timeout: 9000 });
  assert.deepEqual(tally(await Promise.allSettled([...hung, other])), {
    TIMEOUT: 1,
    STALLED: 1,
    fulfilled: 1,
  });
});

scenario("a cost above the scope's token ceiling fails at once", async () => {
  const { run } = createLimiter({ concurrency: 1, perScope: () => ({ tokensPerMinute: 10 }) });
  assert.equal((await failure(run(String, { scope: "a", cost: 11 }))).code, "TOO_LARGE");
});

scenario("configure changes a scope's limits for the calls that are waiting", async (clock) => {
  const limiter = createLimiter({ concurrency: 4, perScope: () => ({ requestsPerMinute: 1 }) });
  const batch = mapLimit(range(5), limiter, String, { scope: "a" });
  await sleep(100);
  limiter.configure({ perScope: undefined });
  await batch;
  assert.equal(clock.elapsed, 100);
});

scenario(
  "a perScope that throws or gives nonsense fails only that scope's calls, clearly",
  async () => {
    const limits = {
      zero: { concurrency: 0 },
      typo: { concurency: 1 },
      late: Promise.resolve(),
      good: {},
    };
    const limit = { concurrency: 2, perScope: (name) => limits[name] ?? assert.fail("unknown") };
    const names = [...Object.keys(limits), "other"];
    const outcomes = await mapSettled(names, limit, String, { scope: (name) => name });
    const expected = [
      /concurrency must be a positive/,
      /unknown option "concurency"/,
      /perScope returns.*a promise/,
      /^undefined$/,
      /unknown/,
    ];
    for (const [at, { reason }] of outcomes.entries()) assert.match(`${reason}`, expected[at]);
  },
);

scenario(
  "usage reported by a call from before a ceiling leaves other calls' charges alone",
  async () => {
    const limiter = createLimiter({ concurrency: 8 });
    const older = limiter.run((call) => sleep(100).then(() => call.reportUsage(1)));
    await sleep(10);
    limiter.configure({ tokensPerMinute: 500 });
    const starts = await Promise.all(
      range(2).map(() => limiter.run(() => performance.now(), { cost: 400 })),
    );
    assert.deepEqual(starts, [10, 60_010]);
    await older;
  },
);
