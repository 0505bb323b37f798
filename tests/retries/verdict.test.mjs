import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { httpError, scenario } from "../support/scenario.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const idempotent = { idempotent: true, maxAttempts: 3 };

const outcomeOf = async (limit, worker, options) =>
  (await mapSettled([0], limit, worker, options))[0];

function throwing(error) {
  return () => {
    throw error;
  };
}

scenario("a verdict makes an unknown error worth a retry, with its wait", async (clock) => {
  const verdict = (error) => (error === "busy" ? { kind: "throttled", waitMs: 7000 } : undefined);
  const outcome = await outcomeOf(1, throwing("busy"), { ...idempotent, verdict });
  assert.deepEqual(
    [outcome.kind, outcome.reason, outcome.attempts.length],
    ["throttled", "busy", 3],
  );
  assert.ok(clock.elapsed >= 14_000);
});

scenario(
  "a verdict of undefined leaves it to the classifier, and ok cannot pass an error",
  async () => {
    for (const kind of [undefined, "ok"]) {
      const outcome = await outcomeOf(1, throwing(httpError(503)), { verdict: () => kind });
      assert.deepEqual([outcome.status, outcome.kind], ["rejected", "transient"]);
    }
  },
);

scenario("a verdict can find a refusal inside a 200, and the body stays readable", async () => {
  const faults = [{ status: 200, body: { busy: true } }];
  const verdict = async (response) => ((await response.clone().json()).busy ? "throttled" : "ok");
  const { vendor, get } = limitedVendor({ faults }, { verdict });
  assert.deepEqual(await (await get("a")).json(), { path: "/a" });
  assert.equal(vendor.count(), 2);
});

scenario("a verdict that changes the kind keeps the answer's own wait", async () => {
  const faults = [{ status: 420, headers: { "retry-after": "9" } }];
  const verdict = ({ status }) => (status === 420 ? "throttled" : undefined);
  const { vendor, get } = limitedVendor({ faults }, { verdict });
  assert.equal((await get()).status, 200);
  assert.ok(vendor.requests[1].startedAt >= 9000);
});

scenario(
  "a verdict that throws or returns nonsense warns, and the classifier decides",
  async () => {
    const answers = [null, "fatal", { kind: "quota", waitMs: -1 }].map((answer) => () => answer);
    for (const verdict of [throwing(new Error("bug")), ...answers]) {
      const codes = [];
      const onEvent = ({ type, code }) => type === "warning" && codes.push(code);
      const outcome = await outcomeOf(1, throwing(httpError(503)), { verdict, onEvent });
      assert.deepEqual([outcome.kind, codes], ["transient", ["BAD_VERDICT"]]);
    }
  },
);

scenario("a Response that a worker returns is classified, and is then its value", async () => {
  const worker = () => new Response("Busy", { status: 503 });
  const outcome = await outcomeOf(1, worker, idempotent);
  assert.deepEqual([outcome.kind, outcome.attempts.length], ["transient", 3]);
  assert.equal(await outcome.value.text(), "Busy");
});

/** The ways in which a worker passes on an answer that `fetch` gave up on. */
const RELAYS = {
  returned: (response) => response,
  "rebuilt and returned": (response) => new Response(response.body, response),
  "thrown with its headers": ({ status, headers }) => Promise.reject(httpError(status, headers)),
  "thrown with a copy of its headers": ({ status, headers }) =>
    Promise.reject(httpError(status, Object.fromEntries(headers))),
};
for (const [way, relay] of Object.entries(RELAYS)) {
  scenario(`a 429 that fetch gave up on, ${way}, is not retried or counted again`, async () => {
    for (const isSameLimiter of [true, false]) {
      const faults = () => ({ status: 429, headers: { "set-cookie": "a=1" } });
      const { vendor, limiter, get } = limitedVendor({ faults }, { maxAttempts: 3 });
      const outer = isSameLimiter ? limiter : createLimiter({ concurrency: 4 });
      const outcome = await outcomeOf(outer, () => get().then(relay), idempotent);
      assert.deepEqual([outcome.kind, vendor.count()], ["throttled", 3]);
      assert.deepEqual([limiter.stats().throttled, outer.stats().tasks.throttled], [3, 0]);
    }
  });
}

scenario("a network failure that fetch gave up on is not retried through a wrapper", async () => {
  const { vendor, get } = limitedVendor({ faults: () => "reset" }, { maxAttempts: 3 });
  const worker = () => get().catch((cause) => Promise.reject(new Error("Wrapped", { cause })));
  const outcome = await outcomeOf(4, worker, idempotent);
  assert.deepEqual([outcome.kind, vendor.count()], ["transient", 3]);
});

scenario("one limiter's fetch inside another's sends 3 times, not 9", async () => {
  for (const fault of [429, 503, "reset"]) {
    const { vendor, limiter } = limitedVendor({ faults: () => fault }, { maxAttempts: 3 });
    const outer = createLimiter({ concurrency: 4, fetch: limiter.fetch });
    await outer.fetch(vendor.url).catch(() => {});
    assert.equal(vendor.count(), 3, `${fault}`);
  }
});

scenario("three nested layers make 3 attempts in all", async () => {
  const { vendor, limiter } = limitedVendor({ faults: () => 503 }, idempotent);
  const worker = (_item, _index, call) => call.run((inner) => inner.fetch(vendor.url));
  assert.equal((await outcomeOf(limiter, worker)).kind, "transient");
  assert.equal(vendor.count(), 3);
});

scenario("an idempotent worker may repeat a POST that fetch only declined to", async () => {
  const { vendor, get } = limitedVendor({ faults: [503] });
  const outcome = await outcomeOf(4, () => get("", { method: "POST" }), idempotent);
  assert.deepEqual([outcome.kind, vendor.count()], ["ok", 2]);
});
