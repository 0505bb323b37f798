// However long a provider says to stay away, it is asked again within a day.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { createLimiter } from "paceline";
import { failure, httpError, scenario, sleep } from "../support/scenario.mjs";

const DAY = 86_400_000;
const MONTH = 30 * DAY;

const budget = (remaining = 0) => ({
  "x-ratelimit-limit": "100",
  "x-ratelimit-remaining": `${remaining}`,
  "x-ratelimit-reset": `${Math.ceil((Date.now() + MONTH) / 1000)}`,
});

/** Each gives a status, headers and a body that say to wait for a month. */
const HINTS = {
  "Retry-After in seconds": () => [429, { "retry-after": `${MONTH / 1000}` }],
  "Retry-After as a date": () => [
    429,
    { "retry-after": new Date(Date.now() + MONTH).toUTCString() },
  ],
  "retry-after-ms": () => [429, { "retry-after-ms": `${MONTH}` }],
  "a field of the body": () => [429, {}, JSON.stringify({ retry_after: MONTH / 1000 })],
  "the reset of a 429": () => [429, budget()],
  "the reset of a 403": () => [403, budget()],
  "the reset of a 200": () => [200, budget()],
};

const WAYS = {
  "limiter.fetch": (answer, options) => {
    const fetch = async () => {
      const [status, headers, body] = answer();
      return new Response(body, { status, headers });
    };
    const limiter = createLimiter({ concurrency: 4, fetch, ...options });
    return () => limiter.fetch("https://vendor.test/");
  },
  "thrown errors": (answer, options) => {
    const limiter = createLimiter({ concurrency: 4, ...options });
    return () =>
      limiter.run(() => {
        const [status, headers, body] = answer();
        if (status !== 200) throw httpError(status, headers, body);
        return new Response(body, { status, headers });
      });
  },
};

async function assertAskedWithinADay(send) {
  await send().catch(() => {});
  await sleep(DAY / 2);
  const { code, retryAt } = await failure(send());
  assert.equal(code, "WAIT_TOO_LONG");
  assert.ok(retryAt - Date.now() <= DAY / 2 + 1000, `${(retryAt - Date.now()) / DAY} days to go`);
  await sleep(retryAt - Date.now());
  assert.deepEqual([(await send()).status, (await send()).status], [200, 200]);
}

const once =
  (hint, calls = 0) =>
  () =>
    calls++ === 0 ? hint() : [200, budget(99)];

for (const [way, connect] of Object.entries(WAYS)) {
  describe(way, () => {
    for (const [name, hint] of Object.entries(HINTS)) {
      scenario(`a month's wait in ${name} stops calls for a day`, () =>
        assertAskedWithinADay(connect(once(hint))),
      );
    }

    scenario("a month's wait from a verdict stops calls for a day", () => {
      const verdict = ({ status }) =>
        status === 418 ? { kind: "throttled", waitMs: MONTH } : undefined;
      return assertAskedWithinADay(
        connect(
          once(() => [418]),
          { verdict },
        ),
      );
    });

    scenario("a provider that repeats its month's wait is asked once a day", async () => {
      let asked = 0;
      const send = connect(() => {
        asked++;
        return HINTS["Retry-After in seconds"]();
      });
      for (let hour = 0; hour < 4 * 24; hour++) {
        await send().catch(() => {});
        await sleep(DAY / 24 + 10_000);
      }
      assert.equal(asked, 4);
    });
  });
}
