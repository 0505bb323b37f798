import assert from "node:assert/strict";
import { mock } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { range, scenario } from "../support/scenario.mjs";

/** The lines that a batch writes to the console, each with its time in seconds. */
async function warnings(urls, fetch, options, limits) {
  const lines = [];
  const start = performance.now();
  const warn = mock.method(console, "warn", (text) => {
    lines.push({ text, at: (performance.now() - start) / 1000 });
  });
  const limiter = createLimiter({ concurrency: 8, fetch, ...limits });
  await mapSettled(urls, limiter, async (url, _, call) => (await call.fetch(url)).text(), options);
  warn.mock.restore();
  return lines;
}

const one = (count) => range(count).map(() => "https://api.test/items?key=hunter22");
const refusing = (waitMs) => mockVendor({ faults: [{ status: 429, waitMs }] }).fetch;

async function notFound() {
  const cause = Object.assign(new Error("getaddrinfo ENOTFOUND api.test"), {
    code: "ENOTFOUND",
    syscall: "getaddrinfo",
  });
  throw new TypeError("fetch failed", { cause });
}

scenario("a long wait is told of once, at ten seconds: who, why and for how long", async () => {
  const [line, ...rest] = await warnings(one(1), refusing(60_000));
  assert.match(
    line.text,
    /^paceline: no call to https:\/\/api.test has succeeded for 10 s \(HTTP 429\)\. The next try is in 5\d s\. Calls wait for at most 300 s \(maxWait\)\.$/,
  );
  assert.deepEqual([Math.round(line.at), rest], [10, []]);
});

scenario("a mistyped host is named with the network's error", async () => {
  const lines = await warnings(one(100), notFound);
  assert.equal(lines.length, 1);
  assert.match(lines[0].text, /https:\/\/api.test .*fetch failed: getaddrinfo ENOTFOUND api.test/);
  assert.ok(lines[0].at < 12);
});

scenario("a short wait, a steady limit and the user's own ceiling print nothing", async () => {
  assert.deepEqual(await warnings(one(1), refusing(8000)), []);
  assert.deepEqual(await warnings(one(600), mockVendor({ limits: [{ requests: 10 }] }).fetch), []);
  assert.deepEqual(await warnings(one(4), mockVendor().fetch, {}, { requestsPerMinute: 1 }), []);
});

scenario("with onEvent or onProgress, nothing is printed", async () => {
  for (const options of [{ onEvent() {} }, { onProgress() {} }]) {
    assert.deepEqual(await warnings(one(1), refusing(60_000), options), []);
  }
});

scenario("a hundred hosts in trouble print five lines", async () => {
  const urls = range(100).map((host) => `https://h${host}.test/`);
  const { fetch } = mockVendor({
    outages: [{ to: 20_000, fault: { status: 429, waitMs: 30_000 } }],
  });
  assert.equal((await warnings(urls, fetch)).length, 5);
});
