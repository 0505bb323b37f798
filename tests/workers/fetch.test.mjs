import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { reset, scriptedServer } from "../support/scripted-server.mjs";
import { serveWorkers } from "../support/workerd.mjs";

const refusal = { status: 429, headers: { "retry-after-ms": 1 }, body: "Slow" };

/** What the worker answers on `path`, and the method and body of each request that it made. */
async function run(t, path, ...replies) {
  const { url, requests } = await scriptedServer(t, ...replies);
  const script = join(import.meta.dirname, "fetch-worker.mjs");
  const isolates = { get: "compatibilityFlags = []" };
  const { get } = await serveWorkers(t, { script, isolates, vendorUrl: url });
  const result = await get(path);
  return { result, sent: requests.map(({ method, body }) => `${method} ${body}`) };
}

describe("limiter.fetch in workerd", { concurrency: 3, timeout: 120_000 }, () => {
  test("keeps url and redirected", async (t) => {
    const { result } = await run(t, "/get", { status: 302, headers: { location: "/end" } }, {});
    assert.partialDeepStrictEqual(result, { url: "http://127.0.0.1/end", redirected: true });
  });

  test("resends a Request, and returns the last 429 whole and marked", async (t) => {
    const { result, sent } = await run(t, "/request", refusal);
    assert.partialDeepStrictEqual(result, { mark: "false", kind: "throttled", text: "Slow" });
    assert.deepEqual(sent, Array(3).fill("POST order"));
  });

  for (const path of ["/stream", "/asOptions"]) {
    test(`sends a stream once: ${path}`, async (t) => {
      const { result, sent } = await run(t, path, refusal);
      assert.deepEqual([result.status, sent], [429, ["POST order"]]);
    });
  }

  test("takes a lost connection for transient, and does not resend the POST", async (t) => {
    const { result, sent } = await run(t, "/failure", reset);
    assert.deepEqual([result.kind, sent], ["transient", ["POST order"]]);
  });

  test("fails a body on abort, and frees its slot", async (t) => {
    const { result } = await run(t, "/abort", (response) => response.write("a"), { body: "next" });
    assert.deepEqual(result, ["why", "next"]);
  });

  test("gives a response that a handler can return, even a compressed one", async (t) => {
    const packed = { headers: { "content-encoding": "gzip" }, body: gzipSync('{"id":1}') };
    assert.deepEqual((await run(t, "/proxy", packed)).result, { id: 1 });
  });
});
