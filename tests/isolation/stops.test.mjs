// A scope's stop ends its own part of a batch, which a batch learns only from its workers' requests.

import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { census, hosts, refusal, spent, urlOf } from "../support/hosts.mjs";
import { failure, quotaError, range, scenario, sleep, tally } from "../support/scenario.mjs";

const STOPS = { "a spent quota": spent, "a wait of a day": () => refusal(86_400) };

const LAYOUTS = {
  "comes first": (item) => (item < 700 ? "dead" : `h${item % 3}`),
  "is in the middle": (item) => (item >= 100 && item < 800 ? "dead" : "live"),
  "has every other item": (item) => (item % 2 ? "live" : "dead"),
  "has all but three": (item) => ([333, 334, 777].includes(item) ? "live" : "dead"),
  "has nine in ten": (item) => (item % 10 === 3 ? "live" : "dead"),
};

const WAYS = {
  "an array": (limit, worker) => mapSettled(range(900), limit, worker),
  "a generator": (limit, worker) => mapSettled(range(900).values(), limit, worker),
  "an ordered stream": (limit, worker) =>
    Array.fromAsync(mapStream(range(900), limit, worker, { ordered: true, buffer: 3 })),
};

for (const [stop, answer] of Object.entries(STOPS)) {
  for (const [layout, hostOf] of Object.entries(LAYOUTS)) {
    for (const [way, map] of Object.entries(WAYS)) {
      scenario(
        `${stop} at a host that ${layout} in ${way} costs no other host an item`,
        async () => {
          const world = hosts((host) => (host === "dead" ? answer() : undefined));
          const outcomes = await map({ concurrency: 8, fetch: world.fetch }, (item, _index, call) =>
            call.fetch(urlOf(hostOf(item))),
          );
          assert.deepEqual(
            outcomes.map(({ kind }) => kind === "ok"),
            range(900).map((item) => hostOf(item) !== "dead"),
          );
          assert.ok(world.sendsTo("dead").length <= 12);
        },
      );
    }
  }
}

scenario(
  "the same holds when the batch has a plain number and the limiter is another",
  async () => {
    const world = hosts((host) => (host === "dead" ? spent() : undefined));
    const { fetch } = createLimiter({ concurrency: 4, fetch: world.fetch });
    const outcomes = await mapSettled(range(300), 4, (item) =>
      fetch(urlOf(item < 100 ? "dead" : "live")),
    );
    assert.equal(outcomes.filter(({ kind }) => kind === "ok").length, 200);
  },
);

scenario(
  "on one host, a batch of 100,000 gives up after 10,000 workers that send nothing",
  async () => {
    const [world, workers] = [hosts(spent), census()];
    const worker = workers.of((_item, _index, call) => call.fetch(urlOf("dead")));
    const outcomes = await mapSettled(
      range(100_000),
      { concurrency: 4, fetch: world.fetch },
      worker,
    );
    assert.ok(tally(outcomes).SKIPPED >= 99_990);
    assert.ok(workers.runs <= 10_010 && world.sends.length === 4, `${workers.runs} runs`);
    assert.equal(
      outcomes.reduce((sum, { attempts }) => sum + attempts.length, 0),
      workers.runs,
    );
    assert.equal(outcomes.at(-1).reason.cause.code, "QUOTA");
  },
);

for (const [live, most] of [
  [0, 75],
  [200, 5000],
]) {
  scenario(
    `slow workers are sampled from all over a list, of which ${live} need another host`,
    async () => {
      const [world, workers] = [hosts((host) => (host === "dead" ? spent() : undefined)), census()];
      const worker = workers.of((item, _index, call) =>
        sleep(200).then(() =>
          call.fetch(urlOf(item >= 3000 && item < 3000 + live ? "live" : "dead")),
        ),
      );
      const outcomes = await mapSettled(
        range(5000),
        { concurrency: 4, fetch: world.fetch },
        worker,
      );
      assert.equal(outcomes.filter(({ ok }) => ok).length, live);
      assert.ok(workers.runs <= most, `${workers.runs} runs`);
    },
  );
}

scenario("workers that are turned away do not use up the limiter's ceiling", async (clock) => {
  const world = hosts((host) => (host === "dead" ? refusal(86_400) : undefined));
  const limit = { concurrency: 4, requestsPerMinute: 20, fetch: world.fetch };
  const outcomes = await mapSettled(range(500), limit, (item, _index, call) =>
    call.fetch(urlOf(item < 490 ? "dead" : "live")),
  );
  assert.deepEqual([outcomes.filter(({ ok }) => ok).length, clock.elapsed < 1000], [10, true]);
});

scenario("workers that pay one host and then meet another's stop are not all run", async () => {
  const world = hosts((host) => (host === "dead" ? spent() : undefined));
  await mapSettled(
    range(5000),
    { concurrency: 4, fetch: world.fetch },
    async (_item, _index, call) => {
      await call.fetch(urlOf("paid"));
      return call.fetch(urlOf("dead"));
    },
  );
  assert.ok(world.sendsTo("paid").length <= 4 + 12, `${world.sendsTo("paid").length}`);
});

scenario(
  "a lazy source is read on, past 5,000 items of a stopped host and a long silence",
  async () => {
    async function* source() {
      yield* Array(5000).fill("dead");
      await sleep(3_600_000);
      yield* Array(10).fill("live");
    }
    const { fetch } = hosts((host) => (host === "dead" ? spent() : undefined));
    const outcomes = await mapSettled(source(), { concurrency: 2, fetch }, (host, _index, call) =>
      call.fetch(urlOf(host)),
    );
    assert.equal(outcomes.filter(({ ok }) => ok).length, 10);
  },
);

for (const [gap, most] of [
  [0, 10_010],
  [1000, 310],
]) {
  scenario(
    `an endless source on one stopped host, ${gap} ms an item, is left by ${most} items`,
    async () => {
      async function* endless() {
        for (;;) yield gap && (await sleep(gap));
      }
      const limit = { concurrency: 2, fetch: hosts(spent).fetch };
      const { code, outcomes } = await failure(
        mapSettled(endless(), limit, (_item, _index, call) => call.fetch(urlOf("dead"))),
      );
      assert.ok(code === "QUOTA" && outcomes.length <= most && !outcomes.includes(undefined));
      await sleep(gap);
    },
  );
}

scenario("a scope whose stop has ended is used again by the batch that met it", async (clock) => {
  async function* source() {
    for (const item of range(20)) yield await sleep(1000).then(() => item);
  }
  const worker = (item) => (item % 2 && clock.elapsed < 3000 ? Promise.reject(quotaError()) : item);
  const outcomes = await mapSettled(source(), 2, worker, { scope: (item) => `${item % 2}` });
  assert.deepEqual(
    outcomes.filter(({ ok }) => !ok).map(({ item }) => item),
    [1, 3, 5],
  );
  assert.deepEqual([tally(outcomes).SKIPPED, outcomes[3].reason.cause.code], [2, "QUOTA"]);
});

scenario("mapLimit rejects with the stop, not with SKIPPED", async () => {
  const limit = { concurrency: 1, fetch: hosts(spent).fetch };
  const error = await failure(
    mapLimit(range(50), limit, (_item, _index, call) => call.fetch(urlOf("dead"))),
  );
  assert.equal(error.code, "QUOTA");
});
