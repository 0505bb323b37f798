// Undici's limits are 300 s, and on its own timers. These tests stand a short one in their place.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createLimiter, mapLimit } from "paceline";
import { failure } from "../support/scenario.mjs";
import { scriptedServer } from "../support/scripted-server.mjs";

await fetch("data:,");
const global = (version) => globalThis[Symbol.for(`undici.globalDispatcher.${version}`)];
const Agent = (global(2) ?? global(1)).constructor;
const dispatcher = new Agent({ headersTimeout: 100, bodyTimeout: 100 });

const lateHeaders = (response) => setTimeout(() => response.end("whole"), 2500);
const lateBody = (response) => response.write("") + lateHeaders(response);

const limiter = createLimiter({ concurrency: 16, idempotent: true });
const init = { method: "POST", dispatcher };
const WAYS = {
  "limiter.fetch": (url) => limiter.fetch(url, init),
  "a Request": (url) => limiter.fetch(new Request(url, init), { paceline: { timeout: Infinity } }),
  "call.fetch on a plain number": async (url) =>
    (await mapLimit([url], 1, (_url, _index, call) => call.fetch(url, init)))[0],
};

describe("undici's own timeouts", { concurrency: true }, () => {
  for (const [late, reply, code] of [
    ["headers", lateHeaders, "UND_ERR_HEADERS_TIMEOUT"],
    ["body", lateBody, "UND_ERR_BODY_TIMEOUT"],
  ]) {
    for (const [way, send] of Object.entries(WAYS)) {
      test(`do not end a wait for the ${late} of ${way}, so it is sent once`, async (t) => {
        const { url, requests } = await scriptedServer(t, reply);
        assert.deepEqual([await (await send(url)).text(), requests.length], ["whole", 1]);
      });
    }

    test(`still end a wait for the ${late} of a request that is not the limiter's`, async (t) => {
      const { url } = await scriptedServer(t, reply);
      const task = async () => (await fetch(url, init)).text();
      assert.equal((await failure(limiter.run(task, { maxAttempts: 1 }))).cause.code, code);
    });
  }
});
