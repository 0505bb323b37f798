// A call goes to the member that will serve it soonest.
import assert from "node:assert/strict";
import { pooled } from "../support/pool.mjs";
import { assertWithin, failure, range, scenario, sleep } from "../support/scenario.mjs";

const SAFE = { idempotent: true };
const spare = { member: { standby: true } };

scenario("a member that answers in a tenth of the time gets 9 calls in 10", async () => {
  const { post, served } = pooled({ slow: { latency: 3000 }, quick: { latency: 300 } });
  await Promise.all(range(200).map((n) => sleep(1000 * n).then(() => post())));
  assertWithin(served()[0], 2, 20, "the slow member's calls");
});

scenario("a slow member that has become quick gets its half again", async (clock) => {
  const latency = () => (clock.elapsed < 20_000 ? 3000 : 300);
  const { post, served } = pooled({ a: { latency }, b: { latency: 300 } });
  await Promise.all(range(200).map((n) => sleep(1000 * n).then(() => post())));
  assertWithin(served()[0], 65, 100, "its calls");
});

for (const [name, fault, most] of [
  ["hangs", "hang", 12_000],
  ["asks for a minute", { status: 429, waitMs: 60_000 }, 1500],
  ["refuses with no hint", 429, 3000],
  ["answers 500", 500, 5000],
]) {
  scenario(`no call waits out a primary that ${name}`, async (clock) => {
    const { post } = pooled({ a: { faults: () => fault }, spare }, { ...SAFE, timeout: 10_000 });
    async function ask(at) {
      await sleep(at);
      assert.equal((await post()).status, 200);
      assertWithin(clock.elapsed - at, 0, most, `the call of ${at} ms`);
    }
    await Promise.all(range(30).map((n) => ask(3000 * n)));
  });
}

scenario("a call goes only to members whose ceilings it fits", async () => {
  const ceiling = (tokensPerMinute, more) => ({ member: { tokensPerMinute, ...more } });
  const { limiter } = pooled({ small: ceiling(1000), large: ceiling(1e6, { standby: true }) });
  const run = (cost) => limiter.run(({ member }) => member.name, { cost });
  assert.deepEqual([await run(50_000), await run(500)], ["large", "small"]);
  assert.equal((await failure(run(2e6))).code, "TOO_LARGE");
});
