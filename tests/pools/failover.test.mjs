import assert from "node:assert/strict";
import { describe } from "node:test";
import { createLimiter } from "paceline";
import { pooled } from "../support/pool.mjs";
import { assertWithin, failure, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { lostOf, WAYS } from "../support/troubled.mjs";

const SAFE = { idempotent: true };
const always = (fault) => ({ latency: 30, outages: [{ fault }] });
const sends = ({ a, b }) => [a.count(), b.count()];

for (const [name, a] of Object.entries({
  "a refusal for an hour": always({ status: 429, waitMs: 3_600_000 }),
  "a spent quota": { quota: 0 },
  "a bad key": always(401),
  "a failed connection": always("refuse"),
})) {
  scenario(`${name} moves a plain POST at once`, async (clock) => {
    const { post, served } = pooled({ a, b: {} });
    assert.deepEqual([(await post()).status, served()], [200, [0, 1]]);
    assertWithin(clock.elapsed, 500, 540);
  });

  scenario(`${name} on one member loses none of 600 plain POSTs`, async () => {
    const { run } = pooled({ a, b: {} });
    assert.deepEqual(lostOf(await run("limiter.fetch", 600)), []);
  });
}

for (const fault of [500, "reset", "hang"]) {
  scenario(`${fault} moves a POST only if it is safe to repeat`, async () => {
    for (const idempotent of [undefined, true]) {
      const { post, vendors } = pooled({ a: always(fault), b: {} }, { idempotent, timeout: 2000 });
      await post().catch(() => {});
      assert.deepEqual(sends(vendors), [1, idempotent ? 1 : 0]);
    }
  });
}

scenario("a 400 is not tried elsewhere, and maxAttempts bounds the sends", async () => {
  const rejected = pooled({ a: always(400), b: {} }, SAFE);
  assert.deepEqual([(await rejected.post()).status, sends(rejected.vendors)], [400, [1, 0]]);
  const refused = pooled({ a: always(429), b: always(429) }, { ...SAFE, maxAttempts: 3 });
  assert.deepEqual([(await refused.post()).status, sends(refused.vendors)], [429, [2, 1]]);
});

scenario("a worker that is not idempotent runs once, and its batch goes on", async () => {
  const { run, vendors } = pooled({ a: { quota: 0 }, b: {} }, { concurrency: 2 });
  const outcomes = await run("thrown errors", 12);
  assert.deepEqual([lostOf(outcomes), sends(vendors)], [[0], [1, 11]]);
});

for (const way of WAYS) {
  describe(way, () => {
    scenario("a member that fails one call in three loses nothing", async () => {
      const faults = () => (Math.random() < 1 / 3 ? 500 : undefined);
      assert.deepEqual(lostOf(await pooled({ a: { faults }, b: {} }, SAFE).run(way, 2000)), []);
    });

    scenario("a member that recovers rejoins within 10 s", async () => {
      const a = { outages: [{ from: 5000, to: 65_000, fault: 503 }] };
      const { run, vendors } = pooled({ a, b: {} }, { ...SAFE, concurrency: 8 });
      const startedAt = performance.now();
      assert.deepEqual(lostOf(await run(way, 1500)), []);
      const back = vendors.a.requests.find((it) => it.startedAt > startedAt + 65_000);
      assertWithin(back.startedAt - startedAt, 65_000, 75_000);
      assertWithin(vendors.a.count(503), 6, 45, "its failures");
    });

    scenario("a batch outlasts an outage of every member", async (clock) => {
      const down = { outages: [{ from: 5000, to: 125_000, fault: 502 }] };
      const { run } = pooled({ a: down, b: down }, { ...SAFE, concurrency: 8 });
      assert.deepEqual(lostOf(await run(way, 400)), []);
      assertWithin(clock.elapsed, 145_000, 160_000);
    });

    scenario("the batch stops only when every member has, and can then be resumed", async () => {
      const { run, vendors, served } = pooled({ a: { quota: 20 }, b: { quota: 200 } }, SAFE);
      const { SKIPPED } = tally(await run(way, 1000));
      assert.deepEqual(served(), [20, 200]);
      assertWithin(SKIPPED, 700, 780);
      vendors.a.configure({ quota: 1000 });
      await sleep(60_000);
      assert.deepEqual(lostOf(await run(way, 100)), []);
    });

    scenario("an outage of all for maxWait stops the batch with UNAVAILABLE", async (clock) => {
      const { run } = pooled({ a: always(502), b: always("refuse") }, { ...SAFE, maxWait: 60_000 });
      const outcomes = await run(way, 1000);
      assert.equal(outcomes[500].reason.cause.code, "UNAVAILABLE");
      assertWithin(clock.elapsed, 60_000, 75_000);
    });
  });
}

scenario("with every member stopped, a call says when the first may be back", async () => {
  const wait = (waitMs) => always({ status: 429, waitMs });
  const { post } = pooled({ a: wait(7_200_000), b: wait(3_600_000) });
  assert.equal((await post()).status, 429);
  const { code, retryAt } = await failure(post());
  assert.equal(code, "WAIT_TOO_LONG");
  assertWithin(retryAt - Date.now(), 3_599_000, 3_600_001);
});

for (const way of ["limiter.fetch", "thrown errors"]) {
  scenario(`a standby saves calls that come one at a time (${way})`, async () => {
    const members = { a: { outages: [{ fault: 503 }] }, spare: { member: { standby: true } } };
    const { run, served } = pooled(members, { idempotent: true });
    for (let call = 0; call < 10; call++) assert.equal((await run(way, 1))[0].ok, true);
    assert.deepEqual(served(), [0, 10]);
  });
}

scenario("a new key ends its member's stop at once", async () => {
  const faults = ({ headers }) =>
    new Headers(headers).get("authorization") === "new" ? undefined : 401;
  const { limiter, pool, run, served } = pooled({ a: { faults }, b: { faults } });
  await run("limiter.fetch", 100);
  limiter.configure({ pool: [{ ...pool[0], headers: { authorization: "new" } }, pool[1]] });
  await run("limiter.fetch", 20);
  assert.deepEqual(served(), [20, 0]);
});

for (const [change, name] of Object.entries({ removed: "other", "given a new URL": "first" })) {
  for (const code of ["insufficient_quota", "rate_limit_exceeded"]) {
    scenario(`a late ${code} from a member that was ${change} loses no call`, async () => {
      const [old, next] = ["https://old.example.com/v1", "https://next.example.com/v1"];
      let sent = 0;
      const fetch = async (url) => {
        const isOld = url.startsWith(old);
        const isFirstOfNext = !isOld && sent++ === 0;
        await sleep(isOld ? 100 : 80);
        if (isOld) return Response.json({ error: { code } }, { status: 429 });
        return Response.json({}, { status: isFirstOfNext ? 429 : 200 });
      };
      const limiter = createLimiter({
        concurrency: 20,
        pool: [{ name: "first", url: old }],
        fetch,
      });
      const post = async () => (await limiter.fetch(old, { method: "POST", body: "{}" })).status;
      const early = range(5).map(post);
      await sleep(40);
      // These go in the very millisecond of the change.
      early.push(...range(5).map(post));
      while (limiter.stats().running < 10) await undefined;
      limiter.configure({ pool: [{ name, url: next }] });
      assert.deepEqual(await Promise.all([...early, post()]), Array(11).fill(200));
    });
  }
}
