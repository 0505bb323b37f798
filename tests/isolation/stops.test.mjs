// A scope's stop ends its own part of a batch, which a batch learns only from its workers' requests.

import assert from "node:assert/strict";
import { createLimiter, mapLimit, mapSettled, mapStream } from "paceline";
import { census, hosts, refusal, spent, urlOf } from "../support/hosts.mjs";
import { failure, range, scenario, sleep, tally } from "../support/scenario.mjs";

const STOPS = { "a spent quota": spent, "a wait of a day": () => refusal(86_400) };

const LAYOUTS = {
  "comes first": (item) => (item < 700 ? "dead" : `h${item % 3}`),
  "is in the middle": (item) => (item >= 100 && item < 800 ? "dead" : "live"),
  "has every other item": (item) => (item % 2 ? "live" : "dead"),
  "has nine in ten": (item) => (item % 10 === 3 ? "live" : "dead"),
};

async function* slowly(items) {
  for (const item of items) yield await sleep(1).then(() => item);
}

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
  "on one host, a batch of 100,000 stops after a dozen more workers, all SKIPPED",
  async () => {
    const [world, workers] = [hosts(spent), census()];
    const worker = workers.of((_item, _index, call) => call.fetch(urlOf("dead")));
    const outcomes = await mapSettled(
      range(100_000),
      { concurrency: 4, fetch: world.fetch },
      worker,
    );
    assert.deepEqual(tally(outcomes), { fulfilled: 4, SKIPPED: 99_996 });
    assert.ok(workers.runs <= 4 + 12 && world.sends.length === 4, `${workers.runs} runs`);
    assert.equal(
      outcomes.reduce((sum, { attempts }) => sum + attempts.length, 0),
      workers.runs,
    );
    assert.equal(outcomes.at(-1).reason.cause.code, "QUOTA");
  },
);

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

for (const [name, source] of Object.entries({
  endless: function* () {
    for (let item = 0; ; item++) yield item;
  },
  slow: () => slowly(range(100_000)),
  silent: async function* () {
    yield 0;
    await new Promise(() => {});
  },
  failing: function* () {
    yield* range(30);
    throw new Error("the next page needs the provider too");
  },
})) {
  scenario(`a stop ends a batch on a source that is ${name}, within a second`, async (clock) => {
    const limit = { concurrency: 2, fetch: hosts(spent).fetch };
    const { code, outcomes } = await failure(
      mapSettled(source(), limit, (_item, _index, call) => call.fetch(urlOf("dead"))),
    );
    assert.ok(code === "QUOTA" && clock.elapsed < 1000, `${code} at ${clock.elapsed} ms`);
    assert.ok(outcomes.length < 1100 && !outcomes.includes(undefined));
    await sleep(1);
  });
}

scenario("mapLimit rejects with the stop, not with SKIPPED", async () => {
  const limit = { concurrency: 1, fetch: hosts(spent).fetch };
  const error = await failure(
    mapLimit(range(50), limit, (_item, _index, call) => call.fetch(urlOf("dead"))),
  );
  assert.equal(error.code, "QUOTA");
});
