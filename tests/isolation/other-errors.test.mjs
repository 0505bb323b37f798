// When a task's requests go through the limiter, its other errors say nothing of that provider.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { mapSettled } from "paceline";
import { httpError, quotaError, range, scenario, sleep, tally } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const thrown = (make) => () => Promise.reject(make());
const ELSEWHERE = {
  "a 429 with an hour's wait": thrown(() => httpError(429, { "retry-after": "3600" })),
  "a bare 429": thrown(() => httpError(429)),
  "a returned 429": () => new Response("", { status: 429, headers: { "retry-after": "60" } }),
  "a spent quota": thrown(quotaError),
  "a 401": thrown(() => httpError(401)),
  "a 502": thrown(() => httpError(502)),
  "a 503": thrown(() => httpError(503)),
  "a 504": thrown(() => httpError(504)),
  "a refused connection": thrown(() => Object.assign(new Error(), { code: "ECONNREFUSED" })),
};
const ABOUT_THE_PROVIDER = ["pause", "rate", "outage"];

const bad = range(40).map((n) => 20 + n);

/** 100 workers make a request of 100 ms, and 40 in a row then `fail`. */
async function batchThat(fail, { request = (get) => get(), scope } = {}) {
  const events = [];
  const onEvent = ({ type }) => ABOUT_THE_PROVIDER.includes(type) && events.push(type);
  const { limiter, get } = limitedVendor({ latency: 100 }, { timeout: 1000, scope, onEvent });
  const outcomes = await mapSettled(range(100), limiter, async (item, _index, call) => {
    await request(get, call);
    if (bad.includes(item)) return fail(call);
  });
  return { outcomes, events };
}

for (const [name, options] of [
  ["after a request", {}],
  ["after a request in the task's own scope", { scope: "vendor" }],
  ["after a subtask's request", { request: (get, call) => call.run(() => get()) }],
]) {
  describe(name, () => {
    for (const [error, fail] of Object.entries(ELSEWHERE)) {
      scenario(`${error} from elsewhere fails its 40 items, and slows no other`, async (clock) => {
        const { outcomes, events } = await batchThat(fail, options);
        assert.deepEqual([lostOf(outcomes), events, clock.elapsed], [bad, [], 2500]);
      });
    }

    scenario("40 workers that stall are no outage, and no queue", async () => {
      const { outcomes, events } = await batchThat(({ signal }) => sleep(9000, signal), options);
      assert.deepEqual([tally(outcomes), events], [{ fulfilled: 60, TIMEOUT: 40 }, []]);
    });
  });
}

scenario("a worker that makes no request does speak for its provider", async () => {
  const { outcomes } = await batchThat(thrown(quotaError), { request: () => sleep(100) });
  assert.ok(tally(outcomes).SKIPPED >= 70);
});
