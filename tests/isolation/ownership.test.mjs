// Whose retry a failure is follows from ancestry, and from nothing that unrelated calls share.

import assert from "node:assert/strict";
import { test } from "node:test";
import { classify, createLimiter, mapLimit, mapSettled } from "paceline";
import { hosts, reply, spent, urlOf } from "../support/hosts.mjs";
import { httpError, range, scenario, sleep } from "../support/scenario.mjs";
import { withoutAsyncContext } from "../support/subprocess.mjs";

const idempotent = { idempotent: true, maxAttempts: 3 };

const LIMITS = { "a number": () => 1, "a limiter": () => createLimiter({ concurrency: 2 }) };

for (const [name, limit] of Object.entries(LIMITS)) {
  for (const delay of [0, 3]) {
    scenario(
      `under ${name}, an error that a stranger gave up on ${delay} ms later is still retried`,
      async () => {
        const error = httpError(503);
        const flaky = (_item, _index, { attempt }) =>
          sleep(10).then(() => attempt > 1 || Promise.reject(error));
        const own = mapSettled([0], limit(), flaky, idempotent);
        if (delay) await sleep(delay);
        await mapSettled([0], limit(), () => sleep(5).then(() => Promise.reject(error)), {
          idempotent: false,
        });
        assert.equal((await own)[0].value, true);
      },
    );
  }

  scenario(`under ${name}, what a plain batch inside gave up on is not retried`, async () => {
    let calls = 0;
    const inner = () =>
      mapLimit([0], 1, () => Promise.reject(httpError(503, {}, `${++calls}`)), idempotent);
    await mapSettled([0], limit(), () => sleep(1).then(inner), idempotent);
    assert.equal(calls, 3);
  });

  scenario(`under ${name}, a value made of another limiter's refusal is not done`, async () => {
    const { fetch } = createLimiter({ concurrency: 1, fetch: hosts(spent).fetch });
    const [outcome] = await mapSettled([0], limit(), async () => (await fetch(urlOf("a"))).json());
    assert.deepEqual([outcome.status, outcome.kind], ["fulfilled", "quota"]);
  });

  scenario(`under ${name}, a fallback on another limiter makes every item done`, async () => {
    const [primary, fallback] = [spent, undefined].map((answer) =>
      createLimiter({ concurrency: 2, fetch: hosts(answer).fetch }),
    );
    const outcomes = await mapSettled(range(20), limit(), async (item) => {
      await primary.fetch(urlOf("a")).catch(() => {});
      const ask = () => fallback.fetch(urlOf("b"));
      return (await (item % 2 ? ask() : fallback.run(ask))).status;
    });
    assert.deepEqual(
      outcomes.map(({ kind }) => kind),
      range(20).fill("ok"),
    );
  });

  scenario(
    `under ${name}, a stranger's answer with the same headers is not taken for one's own`,
    async () => {
      const { fetch } = createLimiter({ concurrency: 1, fetch: hosts(() => reply(503), 1).fetch });
      const flaky = (_item, _index, { attempt }) =>
        sleep(5000).then(() => attempt > 1 || Promise.reject(httpError(503)));
      const [[outcome]] = await Promise.all([
        mapSettled([0], limit(), flaky, idempotent),
        fetch(urlOf("a")),
      ]);
      assert.equal(outcome.value, true);
    },
  );
}

scenario(
  "after a thousand cached items, a plain batch still owns its workers' requests",
  async () => {
    const world = hosts(() => reply(503));
    const { fetch } = createLimiter({ concurrency: 1, maxAttempts: 3, fetch: world.fetch });
    const worker = async (item) =>
      item < 1000 || Promise.reject(new Error("failed", { cause: await fetch(urlOf("a")) }));
    await mapSettled(range(1001), 4, worker, idempotent);
    assert.equal(world.sends.length, 3);
  },
);

scenario(
  "an answer is classified by what it says, whatever a limiter has given up on",
  async () => {
    const given = await createLimiter({
      concurrency: 1,
      fetch: hosts(() => reply(502)).fetch,
    }).fetch(urlOf("a"));
    const copy = { status: 502, headers: Object.fromEntries(given.headers) };
    const own = { status: 502, headers: { "x-should-retry": "false" } };
    assert.deepEqual(
      [(await classify(copy)).kind, (await classify(own)).kind],
      ["transient", "permanent"],
    );
  },
);

function flakyNetwork() {
  const network = { isDown: true };
  const fetch = async () =>
    network.isDown ? Promise.reject(new TypeError("fetch failed")) : reply();
  const limiter = createLimiter({ concurrency: 2, fetch });
  const send = (tries, authorization = "a") =>
    limiter
      .fetch(urlOf("a"), {
        method: "POST",
        headers: { authorization, "x-stainless-retry-count": tries },
      })
      .then(
        ({ status }) => status,
        () => "failed",
      );
  return { network, limiter, send };
}

scenario("an SDK's repeat gets its own earlier error once, and nobody else's", async () => {
  const { network, send } = flakyNetwork();
  await send("0");
  network.isDown = false;
  assert.deepEqual(
    [await send("1", "b"), await send("2"), await send("1"), await send("1")],
    [200, 200, "failed", 200],
  );
});

scenario("inside tasks, even the same request with the same key is told apart", async () => {
  const { network, limiter, send } = flakyNetwork();
  await limiter.run(() => send("0"));
  network.isDown = false;
  assert.equal(await limiter.run(() => send("1")), 200);
});

test("without async context, identity, the mark and the signal still give one owner", () => {
  const output = withoutAsyncContext(`
    const clock = fakeClock();
    let sends = 0;
    const limiter = createLimiter({ concurrency: 2, maxAttempts: 3, fetch: async () => (sends++, new Response("", { status: 429 })) });
    const url = "http://a.invalid/";
    const workers = [
      () => limiter.fetch(url),
      async () => Promise.reject({ status: 429, headers: Object.fromEntries((await limiter.fetch(url)).headers) }),
      async (_item, _index, { signal }) => (await limiter.fetch(url, { signal })).text(),
    ];
    for (const worker of workers) {
      const [{ kind }] = await clock.run(mapSettled([0], limiter, worker, { idempotent: true }));
      console.log(kind, sends);
    }`);
  assert.equal(output, "throttled 3\nthrottled 6\nthrottled 9");
});
