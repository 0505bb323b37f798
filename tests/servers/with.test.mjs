import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit } from "paceline";
import { hosts, reply, urlOf } from "../support/hosts.mjs";
import { assertWithin, failure, httpError, range, scenario, sleep } from "../support/scenario.mjs";
import { withoutAsyncContext } from "../support/subprocess.mjs";

/** A limiter that notes the scope of each attempt. */
function watched(options) {
  const scopes = [];
  const onEvent = ({ type, scope }) => type === "attempt" && scopes.push(scope);
  const limiter = createLimiter({ concurrency: 4, fetch: hosts().fetch, onEvent, ...options });
  return { limiter, scopes };
}

scenario("beside 8 agents on a cap of 8, a user's request takes the next free slot", async () => {
  const provider = hosts(undefined, 1000);
  const limiter = createLimiter({ concurrency: 8, fetch: provider.fetch });
  const ask = (host) => limiter.fetch(urlOf(host), { paceline: { scope: "model" } });
  const agents = mapLimit(range(16), limiter, async () => {
    for (const _ of range(10)) await Promise.all(range(3).map(() => ask("background")));
  });
  await sleep(2500);
  await limiter.with({ priority: 10 }, async () => {
    await ask("user");
    await ask("user");
  });
  const [first, second] = provider.sendsTo("user");
  assert.equal(first.at, 3000);
  assertWithin(second.at, 4000, 5000);
  await agents;
  assert.equal(provider.peak.all, 8);
});

scenario("tasks, batches, requests and their children all get the options", async () => {
  const { limiter, scopes } = watched();
  await limiter.with({ scope: "a" }, async () => {
    await sleep(10);
    await limiter.run((call) => call.run(() => limiter.fetch(urlOf("x"))));
    await mapLimit([1], limiter, () => {});
    await mapLimit([1], 2, () => limiter.fetch(urlOf("x")));
  });
  await limiter.run(() => {});
  assert.deepEqual(scopes, ["a", "a", "a", "a", "a", ""]);
});

scenario("the nearest setting wins, among withs, enclosing tasks and the call", async () => {
  const { limiter, scopes } = watched({ scope: "limiter" });
  const both = () => limiter.run(() => {}).then(() => limiter.fetch(urlOf("x")));
  await limiter.with({ scope: "outer" }, async () => {
    await limiter.with({ priority: 1 }, both);
    await limiter.with({ scope: "inner" }, both);
    await limiter.run(() => both().then(() => limiter.with({ scope: "in task" }, both)), {
      scope: "task",
    });
  });
  const expected = "outer,outer,inner,inner,task,task,task,in task,in task";
  assert.equal(`${scopes}`, expected);
});

scenario("one limiter's options do not reach another's calls, nor hide its own", async () => {
  const [one, other] = [watched(), watched()];
  const both = () => Promise.all([one, other].map(({ limiter }) => limiter.run(() => {})));
  await one.limiter.with({ scope: "a" }, async () => {
    await both();
    await other.limiter.with({ scope: "b" }, both);
  });
  assert.deepEqual([`${one.scopes}`, `${other.scopes}`], ["a,a", ",b"]);
});

scenario("every enclosing signal aborts running and waiting calls", async () => {
  const { limiter } = watched({ concurrency: 1 });
  const [outer, inner] = [new AbortController(), new AbortController()];
  const errors = limiter.with({ signal: outer.signal }, () =>
    limiter.with({ signal: inner.signal }, () => [
      ...range(2).map(() => failure(limiter.run(({ signal }) => sleep(1000, signal)))),
      failure(limiter.fetch(urlOf("x"))),
    ]),
  );
  await sleep(50);
  outer.abort("gone");
  assert.deepEqual(await Promise.all(errors), ["gone", "gone", "gone"]);
});

scenario("it takes no slot, and its totalTimeout is for each call", async () => {
  const { limiter } = watched({ concurrency: 1 });
  await limiter.with({ totalTimeout: 150 }, async () => {
    assert.equal(limiter.stats().running, 0);
    for (const _ of range(5)) await limiter.run(() => sleep(100));
    assert.equal((await failure(limiter.run(({ signal }) => sleep(200, signal)))).code, "TIMEOUT");
  });
});

scenario("its idempotent does not repeat a worker that has had a request served", async () => {
  const provider = hosts(() => reply());
  const limiter = createLimiter({ concurrency: 1, fetch: provider.fetch });
  const task = async ({ fetch }) => {
    await fetch(urlOf("x"));
    throw httpError(500);
  };
  await failure(limiter.with({ idempotent: true }, () => limiter.run(task)));
  assert.equal(provider.sends.length, 1);
});

test("it gives what fn gives, and refuses bad arguments before calling it", () => {
  const { with: withOptions } = createLimiter({ concurrency: 1 });
  assert.equal(
    withOptions({}, (...args) => args.length),
    0,
  );
  assert.throws(() => withOptions({ priorty: 1 }, assert.fail), /unknown option "priorty"/);
  assert.throws(() => withOptions({ priority: "1" }, assert.fail), /priority must be/);
  assert.throws(() => withOptions({}), /fn must be a function/);
});

test("without an async context it throws, and says what to do", () => {
  const said = withoutAsyncContext(`
    try { createLimiter({ concurrency: 1 }).with({}, () => console.log("ran")); }
    catch (error) { console.log(String(error)); }`);
  assert.match(said, /^TypeError: limiter.with needs AsyncLocalStorage.*nodejs_compat/);
});
