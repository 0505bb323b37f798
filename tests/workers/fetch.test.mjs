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

  const headers = { "content-type": "text/event-stream" };
  const word = 'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n';
  const whole = `${word}data: [DONE]\n\n`;
  const overloaded = 'data: {"error":{"type":"overloaded_error"}}\n\n';
  const ENDINGS = {
    "an error event": [(response) => response.end(overloaded), word + overloaded],
    "an early end": [(response) => response.end(), "BROKEN_ANSWER"],
    "a break": [(response) => setTimeout(() => response.destroy(), 200), "broken"],
    "a stall": [() => {}, "TIMEOUT"],
  };
  for (const [name, [end, text]] of Object.entries(ENDINGS)) {
    const after = (start) => (response) =>
      response.writeHead(200, headers).write(start, () => end(response));

    test(`resends a model's stream unseen after ${name} before its first word`, async (t) => {
      const { result, sent } = await run(t, "/chat", after(": wait\n\n"), { headers, body: whole });
      assert.deepEqual([result, sent.length], [{ text: whole, failed: 0 }, 2]);
    });

    test(`counts ${name} after the first word as a failure`, async (t) => {
      const { result, sent } = await run(t, "/chat", after(word));
      assert.deepEqual([result, sent.length], [{ text, failed: 1 }, 1]);
    });
  }

  test("gives a response that a handler can return, even a compressed one", async (t) => {
    const packed = { headers: { "content-encoding": "gzip" }, body: gzipSync('{"id":1}') };
    assert.deepEqual((await run(t, "/proxy", packed)).result, { id: 1 });
  });
});
