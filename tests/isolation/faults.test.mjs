// Nothing that a worker gives, and no fault in paceline, ends the process or wedges a limiter.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapSettled, mapStream } from "paceline";
import { failure, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { inProcess } from "../support/subprocess.mjs";

const boom = () => assert.fail("a getter that throws");

function revoked() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}

const double = (status, more) => ({
  status,
  headers: new Headers(),
  clone: () => double(status),
  ...more,
});

const ODD_VALUES = {
  "a revoked proxy": revoked,
  "a proxy that throws at everything": () => new Proxy({}, new Proxy({}, { get: () => boom })),
  "an error with a revoked cause": () => new Error("odd", { cause: revoked() }),
  "an object with no prototype": () => Object.create(null),
  "a symbol": () => Symbol("odd"),
  "a double whose headers have only get": () => double(200, { headers: { get: () => null } }),
  "a double whose headers give nonsense": () =>
    double(503, {
      headers: {
        get: () => null,
        *[Symbol.iterator]() {
          yield [1, null];
        },
      },
    }),
  "a double whose cancel gives nothing": () => double(503, { body: { cancel() {} } }),
  "a double whose cancel throws": () => double(503, { body: { cancel: boom } }),
  "a double whose clone gives nothing": () => double(429, { clone() {} }),
  "a double whose text is no text": () => double(500, { clone: () => ({ text: async () => 5 }) }),
  "a double whose reader's cancel gives nothing": () =>
    double(500, {
      clone: () => ({
        body: { getReader: () => ({ read: async () => ({ done: true }), cancel() {} }) },
      }),
    }),
  "a double with a status of NaN": () => double(NaN),
  "a double whose body throws": () => Object.defineProperty(double(503), "body", { get: boom }),
};

for (const [name, make] of Object.entries(ODD_VALUES)) {
  for (const way of ["thrown", "returned"]) {
    scenario(`${name} is passed on when ${way}, and the limiter goes on`, async () => {
      const value = make();
      const limiter = createLimiter({ concurrency: 1, idempotent: true, onEvent() {} });
      const checkpoint = { open: () => ({ read() {}, write() {}, close() {} }) };
      const options = { onProgress() {}, checkpoint, job: "odd", key: String };
      const worker = () => (way === "thrown" ? Promise.reject(value) : value);
      const [outcome] = await mapSettled([0], limiter, worker, options);
      // A promise cannot be resolved with a value whose `then` cannot be read.
      const expected = await Promise.resolve()
        .then(worker)
        .then(
          () => "fulfilled",
          () => "rejected",
        );
      assert.equal(outcome.status, expected);
      if (way === "thrown" || expected === "fulfilled")
        assert.ok((outcome.value ?? outcome.reason) === value);
      assert.deepEqual([await limiter.run(() => "next"), limiter.stats().running], ["next", 0]);
    });
  }
}

scenario(
  "a throw while one call is being handled fails that call alone, with INTERNAL",
  async () => {
    const limiter = createLimiter({ concurrency: 2 });
    const unreadable = Object.defineProperty(double(200), "redirected", { get: boom });
    const outcomes = await mapSettled(range(5), limiter, (item) =>
      sleep(10).then(() => (item === 1 ? unreadable : item)),
    );
    assert.deepEqual(tally(outcomes), { fulfilled: 4, INTERNAL: 1 });
    assert.match(outcomes[1].reason.cause.message, /a getter that throws/);
    assert.equal(limiter.stats().running, 0);
  },
);

scenario("a signal that throws as it is let go of fails its call, and no other", async () => {
  const { run } = createLimiter({ concurrency: 2 });
  const signal = { aborted: false, addEventListener() {}, removeEventListener: boom };
  const results = await Promise.allSettled([run(String, { signal }), run(String)]);
  assert.deepEqual(tally(results), { INTERNAL: 1, fulfilled: 1 });
});

scenario(
  "a throw while a batch is being filled ends that batch, with what it had done",
  async () => {
    const limiter = createLimiter({ concurrency: 2 });
    const slice = () => Object.defineProperty(range(9), 5, { get: boom });
    const [items, worker] = [Object.assign(range(9), { slice }), () => sleep(10)];
    const other = Array.fromAsync(
      mapStream(range(9), limiter, () => sleep(10), { scope: "other" }),
    );
    const { code, outcomes } = await failure(mapSettled(items, limiter, worker));
    assert.deepEqual([code, outcomes[0].status], ["INTERNAL", "fulfilled"]);
    assert.deepEqual(tally(await other), { fulfilled: 9 });
  },
);

scenario("a timer that cannot be set fails the limiter's calls, and later ones work", async () => {
  const { run } = createLimiter({ concurrency: 1 });
  const [{ setTimeout }, work] = [globalThis, sleep(100)];
  const calls = Promise.allSettled([run(() => work), run(String)]);
  globalThis.setTimeout = boom;
  const results = await calls.finally(() => (globalThis.setTimeout = setTimeout));
  assert.deepEqual(
    [tally(results), await run(() => work.then(() => "next"))],
    [{ INTERNAL: 2 }, "next"],
  );
});

/** Lets a program make the core panic for real, by filling its buffer with nonsense. */
const SABOTAGE = `
  let [words, crossings] = [undefined, 0];
  globalThis.panicAfter = (count) => (crossings = count + 1);
  const sabotaged = (exchange) => () => (--crossings === 0 && words().fill(1e9, 64), exchange());
  const { dlopen } = process;
  process.dlopen = (module, file) => {
    dlopen(module, file);
    const { open, wordCount } = module.exports;
    const openSabotaged = (buffer) => {
      const core = open(buffer);
      words = () => buffer;
      return { ...core, exchange: sabotaged(core.exchange) };
    };
    module.exports = { wordCount, open: openSabotaged };
  };
  const { Instance } = WebAssembly;
  WebAssembly.Instance = function (...args) {
    const { exports } = new Instance(...args);
    if (!exports.exchange) return { exports };
    words = () => new Float64Array(exports.memory.buffer, exports.wordsAddress(), exports.wordCount());
    return { exports: { ...exports, exchange: sabotaged(exports.exchange) } };
  };`;

test("a panic fails its limiter's calls with its message, keeps finished work, and spares other limiters", () => {
  const output = inProcess(
    SABOTAGE,
    `
    const clock = fakeClock();
    const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
    const [broken, sound] = [0, 1].map(() => createLimiter({ concurrency: 2 }));
    const bystander = sound.run(() => sleep(500).then(() => "spared"));
    const worker = async (item) => {
      await sleep(item === 2 ? 900 : 10 + item);
      if (item === 3) panicAfter(0);
    };
    const outcomes = await clock.run(mapSettled([0, 1, 2, 3, 4, 5], broken, worker));
    console.log(backend(), outcomes.map(({ kind, reason }) => reason?.code ?? kind).join());
    console.log(/an unknown Event crossed the wire/.test(outcomes[2].reason.cause.message), outcomes[5].reason.cause.code);
    console.log(await clock.run(bystander), await clock.run(broken.run(() => "again")), broken.stats().running);`,
  );
  const backend = process.env.PACELINE_BACKEND || "native";
  assert.equal(
    output,
    `${backend} ok,ok,INTERNAL,ok,SKIPPED,SKIPPED\ntrue INTERNAL\nspared again 0`,
  );
});

test("after 2,000 panics, at every point of a batch, each call has settled and the core still works", () => {
  const output = inProcess(
    SABOTAGE,
    `
    const clock = fakeClock();
    const vendor = mockVendor({ record: false, faults: ({ path }) => (path === "/2" ? 400 : undefined) });
    const limiter = createLimiter({ concurrency: 2, fetch: vendor.fetch });
    const worker = (item, _index, call) => call.run((inner) => inner.fetch(vendor.url + "/" + item));
    const codes = new Set();
    for (let round = 0; round < 2000; round++) {
      panicAfter(round % 9);
      const outcomes = await clock.run(mapSettled([0, 1, 2, 3], limiter, worker));
      for (const { reason } of outcomes) codes.add(reason?.code ?? "value");
    }
    panicAfter(-1);
    await clock.advance(1000);
    console.log([...codes].sort().join(), await limiter.run(() => "again"), clock.pendingTimers);`,
  );
  assert.equal(output, "INTERNAL,SKIPPED,value again 0");
});
