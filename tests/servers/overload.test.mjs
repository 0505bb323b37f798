import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { hosts, refusal, urlOf } from "../support/hosts.mjs";
import {
  assertWithin,
  failure,
  gauge,
  range,
  scenario,
  sleep,
  tally,
} from "../support/scenario.mjs";

/** A limiter that has seen a call take 100 ms. */
async function warm(options) {
  const limiter = createLimiter({ concurrency: 2, ...options });
  await limiter.run(() => sleep(100));
  return limiter;
}

const work = ({ signal }) => sleep(100, signal);
const worker = (_item, _index, call) => work(call);
const many = (count, submit) => Promise.allSettled(range(count).map(submit));

/** The error, which has to come with no time passing. */
async function refusedAtOnce(promise) {
  const [began, error] = [performance.now(), await failure(promise)];
  assert.deepEqual([error.code, performance.now()], ["OVERLOADED", began]);
  return error;
}

scenario("of a burst of 20, the 6 that fit are served and 14 are refused at once", async () => {
  const { run } = await warm();
  const server = gauge();
  const calls = range(20).map(() => run(() => server.work(100), { totalTimeout: 350 }));
  for (const { retryAt } of await Promise.all(calls.slice(6).map(refusedAtOnce))) {
    assertWithin(retryAt - Date.now(), 300, 400);
  }
  await Promise.all(calls.slice(0, 6));
  assert.equal(server.starts.length, 6);
});

scenario(
  "with nothing measured yet, a call that has waited too long is never started",
  async () => {
    const { run } = createLimiter({ concurrency: 2, totalTimeout: 350 });
    assert.deepEqual(tally(await many(20, () => run(work))), { fulfilled: 6, OVERLOADED: 14 });
  },
);

scenario("calls that come later in the same turn are not ahead of it", async () => {
  const { run } = await warm();
  const submit = (index) => run(work, { totalTimeout: index === 2 ? 250 : undefined });
  assert.deepEqual(tally(await many(50, submit)), { fulfilled: 50 });
});

scenario("only those ahead by priority and tenant count", async () => {
  const { run } = await warm();
  const backlog = many(100, () => run(work, { tenant: "busy" }));
  const totalTimeout = 500;
  await refusedAtOnce(run(work, { totalTimeout, tenant: "busy" }));
  await refusedAtOnce(run(work, { totalTimeout, tenant: "quiet", priority: -1 }));
  await run(work, { totalTimeout, tenant: "quiet" });
  await run(work, { totalTimeout, tenant: "busy", priority: 1 });
  await backlog;
});

scenario("a ceiling of 10 a second admits the 20 that start within 1.5 s", async () => {
  const { run } = createLimiter({ concurrency: 100, requestsPerSecond: 10, totalTimeout: 1500 });
  const calls = range(40).map(() => run(work));
  await Promise.all([...calls.slice(0, 20), ...calls.slice(20).map(refusedAtOnce)]);
});

scenario("a token ceiling refuses what has to wait for the next minute", async () => {
  const { run } = createLimiter({ concurrency: 100, tokensPerMinute: 1000, totalTimeout: 5000 });
  const calls = range(6).map(() => run(work, { cost: 250 }));
  await Promise.all([...calls.slice(0, 4), ...calls.slice(4).map(refusedAtOnce)]);
});

scenario("a pause of 30 s refuses calls, agents and batches of its scope alone", async () => {
  const provider = hosts((host) => (host === "a" ? refusal(30) : undefined));
  const limiter = createLimiter({ concurrency: 4, fetch: provider.fetch, totalTimeout: 5000 });
  const ask = (host) => limiter.fetch(urlOf(host), { paceline: { maxAttempts: 1 } });
  await ask("a");
  const { retryAt } = await refusedAtOnce(ask("a"));
  assertWithin(retryAt - Date.now(), 30_000, 33_000);
  await refusedAtOnce(limiter.run(() => ask("a")));
  await refusedAtOnce(mapLimit(range(3), limiter, () => ask("a")));
  assert.deepEqual([(await ask("b")).ok, provider.sendsTo("a").length], [true, 1]);
});

scenario("a batch is refused whole, with no worker run", async () => {
  const limiter = await warm();
  const backlog = many(8, () => limiter.run(work));
  const options = { totalTimeout: 400 };
  await refusedAtOnce(mapLimit(range(4), limiter, assert.fail, options));
  const outcomes = await mapSettled(range(4), limiter, assert.fail, options);
  assert.deepEqual(
    [tally(outcomes), outcomes[3].reason.cause.code],
    [{ SKIPPED: 4 }, "OVERLOADED"],
  );
  await backlog;
});

scenario("a fan-out that has started ends before the next begins", async () => {
  const limiter = await warm();
  const order = [];
  const fanOut = (name) =>
    mapLimit(range(6), limiter, () => sleep(100).then(() => order.push(name)), {
      totalTimeout: 5000,
    });
  await Promise.all(["a", "b", "c"].map(fanOut));
  assert.equal(order.join(""), "aaaaaabbbbbbcccccc");
});

for (const [name, items] of Object.entries({
  "an array of 20": () => range(20),
  "an array of 2,000": () => range(2000),
  "a generator": () => range(200).values(),
})) {
  scenario(`${name} with a totalTimeout for each item loses none`, async () => {
    const limiter = await warm();
    await mapLimit(items(), limiter, worker, { totalTimeout: 150 });
    await mapLimit(items(), 2, worker, { totalTimeout: 150 });
  });
}

scenario("a long batch with a totalTimeout still takes turns with other calls", async () => {
  const limiter = await warm();
  const batch = mapLimit(range(500), limiter, worker, { totalTimeout: 60_000 });
  await sleep(1050);
  await limiter.run(work, { totalTimeout: 400 });
  await batch;
});

scenario("once calls are quick again, it refuses nothing", async () => {
  const { run } = createLimiter({ concurrency: 2, totalTimeout: 500 });
  const slow = ({ signal }) => sleep(5000, signal);
  for (const _ of range(10)) await many(10, () => run(slow));
  for (const _ of range(20)) await many(2, () => run(work));
  assert.deepEqual(tally(await many(6, () => run(work))), { fulfilled: 6 });
});

scenario("a full queue refuses the latest calls of the tenant with the most waiting", async () => {
  const { run } = createLimiter({ concurrency: 1, maxQueue: 10 });
  const busy = many(15, (index) => run(work, { tenant: "busy", scope: `${index % 2}` }));
  await sleep(1);
  const quiet = many(3, () => run(work, { tenant: "quiet" }));
  assert.deepEqual(tally(await quiet), { fulfilled: 3 });
  const codes = (await busy).map(({ reason }) => reason?.code);
  assert.deepEqual(codes, [...Array(8).fill(undefined), ...Array(7).fill("QUEUE_FULL")]);
});

scenario("tenants that all want more end up with equal parts of the queue", async () => {
  const { run } = createLimiter({ concurrency: 1, maxQueue: 12 });
  const blocker = run(work);
  const tenants = ["a", "b", undefined].map((tenant) => many(5000, () => run(work, { tenant })));
  for (const outcomes of await Promise.all(tenants)) assert.equal(tally(outcomes).fulfilled, 4);
  await blocker;
});
