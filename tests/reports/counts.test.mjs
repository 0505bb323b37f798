import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { modelBatch, spentAt } from "../support/models.mjs";
import { httpError, quotaError, range, scenario, sleep } from "../support/scenario.mjs";

const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);
const requestsOf = (limiter) => limiter.report().scopes.filter(({ lane }) => lane === "request");

scenario("each failure is counted once, under its cause", async () => {
  const limiter = createLimiter({ concurrency: 8, timeout: 1000 });
  const throwing = (error) => () => Promise.reject(error);
  const hanging = ({ signal }) => sleep(5000, signal);
  const stop = new AbortController();
  setTimeout(() => stop.abort(), 10);
  const calls = {
    permanent: [throwing(httpError(404))],
    transient: [throwing(httpError(500))],
    throttled: [throwing(httpError(429))],
    unauthorized: [throwing(httpError(401))],
    quota: [throwing(quotaError())],
    timeout: [hanging],
    cancelled: [hanging, { signal: stop.signal }],
  };
  const run = ([scope, [task, options]]) => limiter.run(task, { scope, ...options });
  await Promise.allSettled(Object.entries(calls).map(run));
  assert.deepEqual(
    limiter.report().scopes.map(({ name, failed, failures }) => [name, failed, failures]),
    Object.keys(calls).map((cause) => [cause, 1, { [cause]: 1 }]),
  );
});

scenario("sends, refusals, tokens and spend are those that the provider saw", async () => {
  const price = ({ inputTokens, outputTokens }) => 2 * (inputTokens + outputTokens);
  const budget = { limit: 1e9, price };
  const { limiter, vendor, run } = modelBatch({ limits: [{ requests: 10 }] }, { budget });
  await run(200);
  const [scope] = requestsOf(limiter);
  const [tokens, refused] = [spentAt(vendor), vendor.count(429)];
  assert.ok(tokens > 0 && refused > 0);
  assert.deepEqual(
    [scope.name, scope.succeeded + scope.failed, scope.sent, scope.throttled, scope.retries],
    [vendor.url, 200, vendor.requests.length, refused, vendor.requests.length - 200],
  );
  assert.deepEqual([scope.tokens, scope.spent], [tokens, 2 * tokens]);
  assert.deepEqual([limiter.report().tokens, limiter.report().spent], [tokens, 2 * tokens]);
  assert.deepEqual(
    [sum(scope.timeline, "sent"), sum(scope.timeline, "throttled")],
    [scope.sent, refused],
  );
});

scenario("tasks that end at once are counted once, however often a report is made", async () => {
  const limiter = createLimiter({ concurrency: 4 });
  const seen = [];
  for (const _ of range(3)) {
    await mapLimit(range(100), limiter, (item) => item);
    seen.push(limiter.report().scopes[0].succeeded, limiter.report().scopes[0].sent);
  }
  assert.deepEqual(seen, [100, 100, 200, 200, 300, 300]);
});

scenario("only the last onProgress has a report, and it counts every item", async () => {
  const reports = [];
  await mapLimit(range(1000), 4, (item) => item, { onProgress: (it) => reports.push(it.report) });
  assert.deepEqual(
    reports.map((it) => it?.scopes[0].succeeded),
    [undefined, 1000],
  );
  assert.deepEqual(structuredClone(reports[1]), reports[1]);
});

scenario("of 5,000 scopes, 64 have a row and the rest share one", async () => {
  const limiter = createLimiter({ concurrency: 100 });
  await mapSettled(range(5000), limiter, () => sleep(10), { scope: (item) => `host-${item}` });
  await limiter.run(() => {}, { scope: "host-0" });
  const { scopes } = limiter.report();
  assert.deepEqual([scopes.length, scopes[0].name, scopes[0].succeeded], [65, "host-0", 2]);
  assert.deepEqual([scopes[64].type, scopes[64].succeeded], ["others", 5000 - 64]);
});

scenario("a model with a limit of its own has a row under its name", async () => {
  const limits = [
    { requests: 5, models: ["large"] },
    { requests: 20, models: ["small"] },
  ];
  const { limiter, vendor, run } = modelBatch({ limits, dialect: "openai" });
  await run(400, (item) => ({ model: item % 2 ? "small" : "large" }));
  const [origin, part, ...rest] = requestsOf(limiter);
  assert.deepEqual([origin.name, rest], [vendor.url, []]);
  assert.match(part.name, /\/(small|large)$/);
  assert.equal(origin.succeeded + part.succeeded, vendor.count(200));
});

scenario("no key appears, whether it names a scope or sets a part apart", async () => {
  const keys = ["sk-first-0123456789abcdef", "plainsecretword"];
  const vendors = keys.map(() => mockVendor({ latency: 500, limits: [{ requests: 5 }] }));
  const keyOf = ({ headers }) => new Headers(headers).get("authorization").split(" ")[1];
  const fetch = (url, init) => vendors[keys.indexOf(keyOf(init))].fetch(url, init);
  const { limiter, vendor, run } = modelBatch({}, { fetch });
  await run(400, (item) => ({ key: keys[item % 2] }));
  for (const scope of keys) await limiter.run(() => {}, { scope });
  assert.deepEqual(
    requestsOf(limiter)
      .map(({ name }) => name)
      .slice(0, 2),
    [vendor.url, `${vendor.url} #2`],
  );
  const text = JSON.stringify(limiter.report());
  assert.deepEqual(
    keys.filter((key) => text.includes(key)),
    [],
  );
});

scenario("a limiter keeps its figures while 300 others push it out of the core", async () => {
  const limiter = createLimiter({ concurrency: 1 });
  await limiter.run(() => sleep(100), { scope: "a" });
  for (const _ of range(300)) await createLimiter({ concurrency: 1 }).run(() => sleep(1));
  const [away] = limiter.report().scopes;
  assert.deepEqual([away.succeeded, away.timeline], [1, []]);
  await limiter.run(() => sleep(100), { scope: "a" });
  const { elapsedMs, heldMs, idleMs, scopes } = limiter.report();
  assert.deepEqual([elapsedMs, heldMs, idleMs], [500, { concurrency: 200 }, 300]);
  assert.deepEqual(
    [scopes.length, scopes[0].succeeded, scopes[0].timeline[0].startMs],
    [1, 2, 400],
  );
});
