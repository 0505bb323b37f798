// A batch may have many workers waiting for slow hosts, and a crash or a stop still costs a cap's worth.

import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { hosts, refusal, urlOf } from "../support/hosts.mjs";
import { assertWithin, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { table } from "../support/table.mjs";

const CAP = 8;

const WAYS = {
  requests: (call, host) => call.fetch(urlOf(host)),
  steps: (call, host) => call.step(host, ({ fetch }) => fetch(urlOf(host))),
  "tasks with scopes": (call, host, world) =>
    call.run(() => world.fetch(urlOf(host)), { scope: host }),
};

for (const [way, send] of Object.entries(WAYS)) {
  for (const isModelSlow of [false, true]) {
    scenario(
      `with ${way}, at most a cap's worth is paid for and unfinished${isModelSlow ? ", though hundreds wait to pay" : ""}`,
      async (clock) => {
        let [unfinished, most] = [0, 0];
        const world = hosts(
          (host) => void (host === "model" && (most = Math.max(most, ++unfinished))),
        );
        const rates = { chat: 1, model: isModelSlow ? 20 : undefined };
        const perScope = (name) => ({ requestsPerSecond: rates[/chat|model/.exec(name)] });
        const limit = { concurrency: CAP, fetch: world.fetch, perScope };
        const outcomes = await mapSettled(range(600), limit, async (item, _index, call) => {
          if (item % 3 === 0) return void (await send(call, "cache", world));
          await send(call, "model", world);
          if (item % 3 === 1) await send(call, "chat", world);
          unfinished--;
        });
        assert.deepEqual([tally(outcomes), most], [{ fulfilled: 600 }, CAP]);
        assertWithin(clock.elapsed, 199_000, 205_000);
      },
    );
  }

  scenario(`with ${way}, a stop sends a cap's worth more, however many workers wait`, async () => {
    const [world, stop] = [hosts(), new AbortController()];
    const perScope = (name) => ({ requestsPerSecond: name.includes("slow") ? 1 : undefined });
    const limit = { concurrency: CAP, fetch: world.fetch, perScope };
    // As an SDK does, it tries again after an error that it does not know.
    const worker = (item, _index, call) =>
      send(call, item % 2 ? "slow" : "quick", world).catch(() =>
        sleep(500).then(() => send(call, "slow again", world)),
      );
    const batch = mapSettled(range(5000), limit, worker, { stopSignal: stop.signal });
    await sleep(10_050);
    stop.abort();
    const before = world.sends.length;
    const outcomes = await batch;
    assertWithin(world.sends.length - before, 0, CAP);
    assert.ok(before > 500, `${before} sends`);
    assert.deepEqual(tally(outcomes), {
      fulfilled: world.sends.length,
      SKIPPED: 5000 - world.sends.length,
    });
  });
}

scenario("with a checkpoint, time spent before the first request counts as a result", async () => {
  let [unfinished, most] = [0, 0];
  const perScope = (name) => ({ requestsPerSecond: name.includes("chat") ? 1 : undefined });
  const limit = { concurrency: CAP, fetch: hosts().fetch, perScope };
  await mapSettled(
    range(300),
    limit,
    async (item, _index, call) => {
      await sleep(500);
      most = Math.max(most, ++unfinished);
      await call.fetch(urlOf(item % 2 ? "chat" : "log"));
      unfinished--;
    },
    { checkpoint: table(), job: "job", key: String },
  );
  assertWithin(most, CAP, CAP + 1);
});

scenario("workers that hold results keep their own batch waiting, and no other", async (clock) => {
  const world = hosts((host) =>
    host === "chat" && clock.elapsed < 1000 ? refusal(100) : undefined,
  );
  const limiter = createLimiter({ concurrency: CAP, fetch: world.fetch });
  const held = mapSettled(range(50), limiter, async (_item, _index, { fetch }) => {
    for (const host of ["model", "chat"]) await fetch(urlOf(host));
  });
  await sleep(1000);
  await mapSettled(range(80), limiter, (_item, _index, { fetch }) => fetch(urlOf("model")));
  assert.equal(clock.elapsed, 2000);
  assert.deepEqual(tally(await held), { fulfilled: 50 });
});
