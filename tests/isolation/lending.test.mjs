// A slot that is lent goes only to the lender's own work, and such work never waits for its lender.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit } from "paceline";
import { census, hosts, refusal, reply, urlOf } from "../support/hosts.mjs";
import { failure, gauge, httpError, range, scenario, sleep } from "../support/scenario.mjs";
import { withoutAsyncContext } from "../support/subprocess.mjs";

for (const [name, optionsOf] of Object.entries({
  tenants: (id) => ({ tenant: `t${id}` }),
  scopes: (id) => ({ scope: `s${id}` }),
  priorities: (id) => ({ priority: id }),
})) {
  scenario(
    `strangers with other ${name} get no lent slot, even while a child backs off`,
    async () => {
      const { run } = createLimiter({ concurrency: 4, idempotent: true });
      const [parents, children] = [census(), gauge()];
      const child = ({ attempt }) =>
        children.work(100).then(() => attempt > 1 || Promise.reject(httpError(425)));
      const calls = [];
      for (const id of range(60)) {
        calls.push(
          run(
            parents.of(() => Promise.all([run(child), run(child)])),
            optionsOf(id),
          ),
        );
        await sleep(1);
      }
      await Promise.all(calls);
      assert.deepEqual([parents.peak, children.peak], [4, 4]);
    },
  );
}

scenario("a child's slot goes to its own child, not to its siblings", async () => {
  const { run } = createLimiter({ concurrency: 3 });
  const middle = census();
  await run(() => Promise.all(range(50).map(() => run(middle.of(() => run(() => sleep(10)))))));
  assert.equal(middle.peak, 3);
});

scenario("children take their parent's slot by priority", async () => {
  const { run } = createLimiter({ concurrency: 1 });
  const order = [];
  await run(() =>
    Promise.all([-2, 0, 5, -1].map((priority) => run(() => order.push(priority), { priority }))),
  );
  assert.deepEqual(order, [5, 0, -1, -2]);
});

scenario("children that ignore their signal never exceed the cap on a lent slot", async () => {
  const limiter = createLimiter({ concurrency: 2 });
  const server = gauge();
  const child = () => limiter.run(() => server.work(8000), { timeout: 1000 });
  await limiter.run(() => Promise.allSettled(range(8).map(child)));
  assert.deepEqual([server.starts.length, server.peak], [8, 2]);
  await sleep(8000);
});

// Requests that wait for their own callers.

const MIB = new Uint8Array(2 ** 20);
const exporting = (host) =>
  host === "export" ? new Response(ReadableStream.from(range(24).map(() => MIB))) : undefined;

async function copy(fetch) {
  for await (const _ of (await fetch(urlOf("export"))).body) await fetch(urlOf("import"));
}

for (const [name, start] of Object.entries({
  "a worker": (limiter) => mapLimit(range(3), limiter, () => copy(limiter.fetch)),
  "a worker's subtask": (limiter) =>
    mapLimit(range(3), limiter, () =>
      copy((url) =>
        url.includes("import") ? limiter.run(() => limiter.fetch(url)) : limiter.fetch(url),
      ),
    ),
  "code outside any task": (limiter) => Promise.all(range(3).map(() => copy(limiter.fetch))),
})) {
  for (const concurrency of [1, 2]) {
    scenario(
      `${name} may fetch while it reads a large body, under a cap of ${concurrency}`,
      async (clock) => {
        const world = hosts(exporting, 10);
        await start(createLimiter({ concurrency, fetch: world.fetch }));
        assert.ok(clock.elapsed < 6000, `${clock.elapsed} ms`);
        assert.ok(world.sendsTo("import").length === 72 && world.peak.all <= concurrency);
      },
    );
  }
}

scenario("a reader may fetch from the same host under a scope's cap of 1", async (clock) => {
  const world = hosts((_host, path) => exporting(path), 10);
  const limit = { concurrency: 8, fetch: world.fetch, perScope: () => ({ concurrency: 1 }) };
  await mapLimit([0], limit, async (_item, _index, call) => {
    for await (const _ of (await call.fetch(urlOf("a", "export"))).body)
      await call.fetch(urlOf("a"));
  });
  assert.ok(clock.elapsed < 6000, `${clock.elapsed} ms`);
});

scenario("a stalled reader's slot does not go to another task's request", async () => {
  const world = hosts(exporting, 10);
  const limiter = createLimiter({ concurrency: 1, fetch: world.fetch });
  const reading = limiter.run(async () => {
    const reader = (await limiter.fetch(urlOf("export"))).body.getReader();
    await reader.read();
    await sleep(30_000);
    await reader.cancel();
  });
  await sleep(100);
  await Promise.all([limiter.fetch(urlOf("stranger")), reading]);
  assert.ok(world.sendsTo("stranger")[0].at >= 30_000);
});

for (const concurrency of [1, 8]) {
  scenario(
    `a verdict may use its own limiter, and holds the others meanwhile, at a cap of ${concurrency}`,
    async (clock) => {
      const world = hosts((_host, path) => (path === "call" ? reply(429) : undefined));
      const limiter = createLimiter({
        concurrency,
        fetch: world.fetch,
        verdict: async ({ status }) =>
          status === 429 ? (await limiter.fetch(urlOf("a", "usage"))) && "quota" : undefined,
      });
      const first = limiter.fetch(urlOf("a", "call"));
      await sleep(150);
      assert.equal((await failure(limiter.fetch(urlOf("a", "other")))).code, "QUOTA");
      assert.deepEqual([(await first).status, clock.elapsed], [429, 200]);
    },
  );
}

test("without async context, a verdict that uses its limiter is answered within seconds", () => {
  const output = withoutAsyncContext(`
    const clock = fakeClock();
    const limiter = createLimiter({
      concurrency: 1,
      fetch: async (url) => new Response(null, { status: url.endsWith("usage") ? 200 : 429 }),
      verdict: async ({ status }) => status === 429 ? (await limiter.fetch("http://a.invalid/usage"), "quota") : undefined,
    });
    console.log((await clock.run(limiter.fetch("http://a.invalid/"))).status, clock.elapsed < 5000);`);
  assert.equal(output, "429 true");
});

scenario("a wrapped fetch may get a token through its own limiter, at a cap of 1", async () => {
  const world = hosts();
  async function fetch(url, init) {
    if (!url.includes("auth")) await limiter.fetch(urlOf("auth"));
    return world.fetch(url, init);
  }
  const limiter = createLimiter({ concurrency: 1, fetch });
  await Promise.all(range(3).map(() => limiter.fetch(urlOf("api"))));
  assert.deepEqual([world.sends.length, world.peak.all], [6, 1]);
});

for (const [name, globalFor] of Object.entries({
  "the global": ({ fetch }) => fetch,
  "wrapped in the global":
    ({ fetch }) =>
    async (url, init) =>
      fetch(await url, init),
  "given a new URL and signal by the global":
    ({ fetch }) =>
    (url, init) =>
      fetch(`${url}x`, { ...init, signal: AbortSignal.any([init?.signal].filter(Boolean)) }),
  "wrapped by another limiter's in the global": (limiter) => {
    globalThis.fetch = limiter.fetch;
    return createLimiter({ concurrency: 9 }).fetch;
  },
})) {
  scenario(`limiter.fetch can be ${name}, and limits each request once`, async () => {
    const [world, original] = [
      hosts(() => (performance.now() < 150 ? refusal(1) : undefined)),
      globalThis.fetch,
    ];
    try {
      globalThis.fetch = world.fetch;
      globalThis.fetch = globalFor(createLimiter({ concurrency: 2 }));
      const responses = await Promise.all(range(6).map(() => fetch(urlOf("a"))));
      assert.deepEqual(
        [responses.every(({ ok }) => ok), world.sends.length, world.peak.all],
        [true, 8, 2],
      );
    } finally {
      globalThis.fetch = original;
    }
  });
}

scenario("a limiter that can reach only itself says so", async () => {
  const original = globalThis.fetch;
  try {
    globalThis.fetch = (...args) => limiter.fetch(...args);
    const limiter = createLimiter({ concurrency: 2 });
    assert.match((await failure(fetch(urlOf("a")))).message, /calling itself/);
  } finally {
    globalThis.fetch = original;
  }
});
