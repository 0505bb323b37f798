// Which member gets each attempt.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { pooled } from "../support/pool.mjs";
import { assertWithin, range, scenario, sleep } from "../support/scenario.mjs";
import { lostOf, WAYS } from "../support/troubled.mjs";

const SAFE = { idempotent: true };
const rate = (requests, dialect = "retry-after") => ({ limits: [{ requests }], dialect });

for (const way of WAYS) {
  describe(way, () => {
    for (const rates of [[25], [2, 23], [3, 7, 15], [1, 2, 3, 4, 5, 10]]) {
      scenario(`members of ${rates} a second reach 0.92 of their sum`, async (clock) => {
        const members = Object.fromEntries(rates.map((it, n) => [`m${n}`, rate(it)]));
        assert.deepEqual(lostOf(await pooled(members, SAFE).run(way, 3000)), []);
        assertWithin(clock.elapsed, 115_000, 120_000 / 0.92);
      });
    }

    scenario("each member keeps to its own ceilings, and is never refused", async (clock) => {
      const { run, vendors, served } = pooled({
        a: { ...rate(5), member: { requestsPerSecond: 5 } },
        b: { member: { concurrency: 5 } },
      });
      await run(way, 900);
      assert.deepEqual([served(), vendors.a.count(429), vendors.b.peak], [[300, 600], 0, 5]);
      assertWithin(clock.elapsed, 59_000, 61_000);
    });

    scenario("a member that queues gets less, and one that hangs not every slot", async (clock) => {
      const members = { a: { workers: 2 }, b: { outages: [{ fault: "hang" }] }, c: rate(20) };
      const { run } = pooled(members, { ...SAFE, concurrency: 64, timeout: 10_000 });
      assert.deepEqual(lostOf(await run(way, 2400)), []);
      assertWithin(clock.elapsed, 95_000, 120_000);
      await sleep(20_000);
    });

    scenario("a standby rests while others are paced, and works while they are down", async () => {
      const outages = [{ from: 20_000, to: 50_000, fault: 502 }];
      const { run, vendors } = pooled(
        { a: { ...rate(10), outages }, spare: { ...rate(10), member: { standby: true } } },
        SAFE,
      );
      const startedAt = performance.now();
      assert.deepEqual(lostOf(await run(way, 1000)), []);
      const times = vendors.spare.requests.map((it) => it.startedAt - startedAt);
      assertWithin(times[0], 20_000, 22_000, "its first call");
      assertWithin(times.at(-1), 50_000, 60_000, "its last call");
    });

    scenario("an affinity keeps each conversation on one member", async () => {
      const { run } = pooled({ a: {}, b: {}, c: {} });
      const outcomes = await run(way, 600, { affinity: (item) => `chat ${item % 20}` });
      const pairs = outcomes.map(({ item, attempts }) => `${item % 20} ${attempts[0].member}`);
      assert.equal(new Set(pairs).size, 20);
      assert.equal(new Set(pairs.map((pair) => pair.at(-1))).size, 3);
    });

    scenario("one affinity for all does not hold a batch to one member's limit", async (clock) => {
      const { run } = pooled({ a: rate(10), b: rate(10) }, SAFE);
      assert.deepEqual(lostOf(await run(way, 2400, { affinity: "one" })), []);
      assertWithin(clock.elapsed, 115_000, 135_000);
    });
  });
}

scenario("when all are full, calls wait in one queue, by priority", async () => {
  const one = { member: { concurrency: 1 } };
  const { limiter } = pooled({ a: one, b: one });
  const order = [];
  const task = (priority) =>
    limiter.run(() => sleep(100, undefined, order.push(priority)), { priority });
  await Promise.all([1, 5, 2, 6, 3, 4].map(task));
  assert.deepEqual(order, [6, 5, 4, 3, 2, 1]);
});

scenario(
  "call.member is the user's own entry, and its requests and children prefer it",
  async () => {
    const { limiter, pool, post } = pooled({ a: {}, b: {}, c: {} });
    const task = async ({ member, run }) => {
      const [{ url }, inner] = [await post(), await run((call) => call.member)];
      assert.deepEqual(
        [pool.includes(member), inner, url.startsWith(member.url)],
        [true, member, true],
      );
      return member.name;
    };
    const names = await Promise.all(range(6).map(() => limiter.run(task)));
    assert.deepEqual(names.sort(), [..."aabbcc"]);
  },
);

scenario("a member's name as the scope pins a call, and any other leaves the pool", async () => {
  const { limiter, post, served } = pooled({ a: {}, b: {} });
  await Promise.all(range(4).map(() => post("", { paceline: { scope: "b" } })));
  assert.deepEqual(served(), [0, 4]);
  const memberIn = (scope) => limiter.run(({ member }) => member?.name, { scope });
  assert.deepEqual([await memberIn("b"), await memberIn("tools")], ["b", undefined]);
});

scenario("members can change in mid-batch, and one that is removed gets no more", async () => {
  const { limiter, pool, run, served } = pooled({ a: rate(10), b: rate(10), c: rate(10) }, SAFE);
  limiter.configure({ pool: pool.slice(0, 2) });
  const batch = run("thrown errors", 1000);
  await sleep(20_000);
  limiter.configure({ pool: pool.slice(1) });
  await sleep(600);
  const [before] = served();
  assert.deepEqual(lostOf(await batch), []);
  assert.equal(served()[0], before);
  assertWithin(served()[2], 250, 350);
});

scenario("stats, events and attempt records name the member", async () => {
  const { limiter, events, run } = pooled({
    a: { faults: [{ status: 429, waitMs: 9000 }] },
    b: {},
  });
  const [{ attempts }] = await run("thrown errors", 1, SAFE);
  assert.deepEqual(
    attempts.map(({ member, kind }) => `${member} ${kind}`),
    ["a throttled", "b ok"],
  );
  const sends = events.filter(({ type }) => type === "attempt");
  assert.deepEqual(
    sends.map(({ member, scope }) => member + scope),
    ["aa", "bb"],
  );
  const [a, b] = limiter.stats().members;
  assert.deepEqual(
    [a.name, a.throttled, a.limitedBy, b.served, b.limitedBy],
    ["a", 1, "throttled", 1, undefined],
  );
});
