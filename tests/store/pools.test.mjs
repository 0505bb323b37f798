// Pools, and the budgets within an origin, across replicas.
import assert from "node:assert/strict";
import { test } from "node:test";
import { mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { chat } from "../support/models.mjs";
import { assertWithin } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";
import { range, simulate } from "./simulation.mjs";

const poolOf = (...options) =>
  options.map((it, n) => ({ name: `member ${n}`, vendor: mockVendor({ latency: 50, ...it }) }));

const run = ({ limiter }, length) =>
  mapSettled(range(length), limiter, (item, _index, { member }) => member.vendor.call(item));

test("4 replicas reach 0.85 of the sum of a pool's unpublished rates", async (t) => {
  const { clock, replicas } = simulate(t);
  const pool = poolOf({ limits: [{ requests: 10 }] }, { limits: [{ requests: 30 }] });
  const fleet = replicas(4, { concurrency: 32, idempotent: true, pool });
  const outcomes = await clock.run(Promise.all(fleet.map((one) => run(one, 600))));
  assert.deepEqual(outcomes.flatMap(lostOf), []);
  assertWithin(clock.elapsed, 58_000, 60_000 / 0.85);
});

test("a member that one replica finds spent is left alone by the next", async (t) => {
  const { clock, replicas } = simulate(t);
  const pool = poolOf({ quota: 0 }, {});
  const [first, second] = replicas(2, { concurrency: 2, idempotent: true, pool });
  await clock.run(run(first, 10));
  const tried = pool[0].vendor.count();
  assert.deepEqual(lostOf(await clock.run(run(second, 40))), []);
  assert.deepEqual([tried, pool[0].vendor.count()], [1, 1]);
});

test("a member's stop holds for replicas with its key, and not for one with a new key", async (t) => {
  const { clock, replica } = simulate(t);
  const vendors = { old: mockVendor({ quota: 0 }), new: mockVendor() };
  const url = "https://a.invalid/v1";
  const fetch = (url, init) => vendors[new Headers(init.headers).get("x-api-key")].fetch(url, init);
  const poolWith = (key) => [{ name: "a", url, headers: { "x-api-key": key } }];
  const start = (key) => replica({ concurrency: 2, fetch, pool: poolWith(key) }).limiter;
  const get = (limiter) =>
    clock.run(
      limiter.fetch(url).then(
        ({ status }) => status,
        ({ code }) => code,
      ),
    );
  const first = start("old");
  assert.deepEqual([await get(first), await get(start("old"))], [429, "QUOTA"]);
  first.configure({ pool: poolWith("new") });
  assert.deepEqual([await get(first), await get(start("new"))], [200, 200]);
});

// Windows of a second are shared unevenly, so one replica finishes its slower model alone.
for (const [dialect, share] of Object.entries({ openai: 0.8, ietf: 0.7 })) {
  test(`2 replicas reach ${share} of the sum of two models' rates (${dialect})`, async (t) => {
    const limits = [30, 10].map((requests, n) => ({ requests, models: [`m${n}`] }));
    const { clock, vendor, replicas } = simulate(t, { limits, dialect });
    const url = `${vendor.url}/v1/chat/completions`;
    const batches = replicas(2, { concurrency: 32 }).map(({ limiter }) =>
      mapSettled(range(1600), limiter, async (item, _index, call) =>
        (await call.fetch(url, chat({ model: item % 100 < 75 ? "m0" : "m1" }))).text(),
      ),
    );
    assert.deepEqual((await clock.run(Promise.all(batches))).flatMap(lostOf), []);
    assertWithin(clock.elapsed, 78_000, 80_000 / share);
  });
}
