import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { generateText, streamText } from "ai";
import { classify, createLimiter, mapLimit, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { assertBackend, range, tally } from "../support/scenario.mjs";
import { reset, scriptedServer } from "../support/scripted-server.mjs";
import { aiModel, anthropic, CALLS, errorOf, eventStream, openai, prompt } from "./clients.mjs";

const refusal = (status, error) => ({
  status,
  // As at OpenAI, whose two cookies some SDKs copy as one.
  headers: { "retry-after-ms": 1, "set-cookie": ["a=1", "b=2"] },
  body: { error: { message: "No.", ...error } },
});

const AT_DEFAULTS = {
  openai: (url, fetch) => openai(url, { fetch }).chat.completions.create(prompt),
  anthropic: (url, fetch) => anthropic(url, { fetch }).messages.create(prompt),
};

const MESSAGE = { type: "message", role: "assistant", content: [], usage: { output_tokens: 1 } };
const MESSAGE_EVENTS = eventStream([
  { type: "message_start", message: MESSAGE },
  { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
  { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Hi" } },
  { type: "content_block_stop", index: 0 },
  { type: "message_stop" },
]);

async function listening(t, options) {
  const vendor = mockVendor({ dialect: "openai", reply: () => "Hi", ...options });
  const { url, close } = await vendor.listen();
  t.after(close);
  return { vendor, url };
}

async function joined(stream, textOf) {
  let text = "";
  for await (const part of await stream) text += textOf(part) ?? "";
  return text;
}

const STREAMS = {
  openai: (url, fetch, signal) =>
    joined(
      openai(url, { fetch }).chat.completions.create({ ...prompt, stream: true }, { signal }),
      (part) => part.choices[0]?.delta.content,
    ),
  ai: (url, fetch, abortSignal) =>
    joined(
      streamText({ model: aiModel(url, { fetch }), prompt: "Hi", abortSignal }).textStream,
      String,
    ),
};

test("the backend is the one asked for", assertBackend);

for (const [name, call] of Object.entries(AT_DEFAULTS)) {
  describe(`${name} at its defaults`, { concurrency: true }, () => {
    for (const [answer, reply, kind, sends] of [
      ["a 429", refusal(429), "throttled", 3],
      ["a 503 to its POST", refusal(503), "transient", 1],
      ["a spent quota", refusal(429, { code: "insufficient_quota" }), "quota", 1],
      ["a request too large", refusal(429, { message: "Request too large for m" }), "permanent", 1],
    ]) {
      test(`always getting ${answer}, sends ${sends} in all and is ${kind}`, async (t) => {
        const { url, requests } = await scriptedServer(t, reply);
        const error = await errorOf(
          call(url, createLimiter({ concurrency: 4, maxAttempts: 3 }).fetch),
        );
        assert.deepEqual([error.status, error.error !== undefined], [reply.status, true]);
        assert.deepEqual([requests.length, (await classify(error)).kind], [sends, kind]);
      });
    }

    for (const [idempotent, sends] of [
      [undefined, 1],
      [true, 3],
    ]) {
      test(`always reset, sends ${sends} in all when idempotent is ${idempotent}`, async (t) => {
        const { url, requests } = await scriptedServer(t, reset);
        const { fetch } = createLimiter({ concurrency: 4, maxAttempts: 3, idempotent });
        const { kind } = await classify(await errorOf(call(url, fetch)));
        assert.deepEqual([requests.length, kind], [sends, "transient"]);
        await errorOf(call(url, fetch));
        assert.equal(requests.length, 2 * sends, "a new call is sent afresh");
      });
    }
  });
}

describe("in an idempotent batch on the same limiter", { concurrency: true }, () => {
  const { got: _, aws: __, ...withFetch } = CALLS;
  for (const [name, call] of Object.entries(withFetch)) {
    test(`${name} sends a refused call 3 times, and each 429 counts once`, async (t) => {
      const { url, requests } = await scriptedServer(t, refusal(429));
      const limiter = createLimiter({ concurrency: 4, maxAttempts: 3, idempotent: true });
      const [outcome] = await mapSettled([0], limiter, () => call(url, { fetch: limiter.fetch }));
      const { throttled } = limiter.stats();
      assert.deepEqual([outcome.kind, requests.length, throttled], ["throttled", 3, 3]);
    });
  }
});

describe("streaming", { concurrency: true }, () => {
  test("an openai stream that the limiter's signal cuts throws, and does not just end", async (t) => {
    const { url } = await listening(t, { stream: { chunks: 50, every: 20 } });
    const shutdown = new AbortController();
    const { fetch } = createLimiter({ concurrency: 1, signal: shutdown.signal });
    const stream = openai(url, { fetch }).chat.completions.create({ ...prompt, stream: true });
    await assert.rejects(
      joined(stream, () => shutdown.abort()),
      { code: "ABORTED" },
    );
  });

  for (const [name, stream] of Object.entries(STREAMS)) {
    test(`${name} streams 12 answers through a 429, with at most 3 open`, async (t) => {
      const faults = [{ status: 429, waitMs: 5 }];
      const { vendor, url } = await listening(t, { faults, stream: { chunks: 2, every: 20 } });
      const { fetch } = createLimiter({ concurrency: 3 });
      const texts = await Promise.all(range(12).map(() => stream(url, fetch)));
      assert.deepEqual([texts, vendor.count()], [Array(12).fill("Hi"), 13]);
      assert.ok(vendor.peak <= 3, `${vendor.peak} open`);
    });

    test(`a stream from ${name} that passes its deadline is a timeout, not a short text`, async (t) => {
      const { url } = await listening(t, { stream: { chunks: 2, every: 60_000 } });
      const limiter = createLimiter({ concurrency: 1, maxAttempts: 3, timeout: 300 });
      const error = await errorOf(limiter.run(({ signal }) => stream(url, limiter.fetch, signal)));
      assert.equal(error.code, "TIMEOUT");
    });
  }

  test("anthropic streams 12 answers through a 429, with at most 3 open", async (t) => {
    const slowly = (response) => {
      response.writeHead(200, MESSAGE_EVENTS.headers).flushHeaders();
      setTimeout(() => response.end(MESSAGE_EVENTS.body), 20);
    };
    const server = await scriptedServer(t, refusal(429), slowly);
    const client = anthropic(server.url, { fetch: createLimiter({ concurrency: 3 }).fetch });
    const texts = await Promise.all(
      range(12).map(() => client.messages.stream(prompt).finalText()),
    );
    assert.deepEqual([texts, server.requests.length], [Array(12).fill("Hi"), 13]);
    assert.ok(server.peak <= 3, `${server.peak} open`);
  });

  test("leaving an openai stream early hangs up, and frees the slot", async (t) => {
    const chunk = eventStream([{ choices: [] }]);
    const endless = (response) => response.writeHead(200, chunk.headers).write(chunk.body);
    const { url, requests } = await scriptedServer(t, endless);
    const client = openai(url, { fetch: createLimiter({ concurrency: 1 }).fetch });
    for (const _ of range(2)) {
      for await (const _ of await client.chat.completions.create({ ...prompt, stream: true }))
        break;
    }
    await Promise.all(requests.map(({ closed }) => closed));
    assert.equal(requests.length, 2);
  });
});

test("openai and ai share one limiter with the batch that calls them", async (t) => {
  const { vendor, url } = await listening(t);
  const limiter = createLimiter({ concurrency: 3 });
  const texts = await mapLimit(range(12), limiter, async (id) => {
    const { fetch } = limiter;
    if (id % 2) return (await generateText({ model: aiModel(url, { fetch }), prompt: "Hi" })).text;
    return (await AT_DEFAULTS.openai(url, fetch)).choices[0].message.content;
  });
  assert.deepEqual(texts, Array(12).fill("Hi"));
  assert.ok(vendor.peak <= 3, `${vendor.peak} open`);
});

test("a quota behind the openai SDK stops the batch and keeps what was done", async (t) => {
  const { vendor, url } = await listening(t, { quota: 10 });
  const limiter = createLimiter({ concurrency: 4 });
  const outcomes = await mapSettled(range(40), limiter, () =>
    AT_DEFAULTS.openai(url, limiter.fetch),
  );
  const { fulfilled, SKIPPED } = tally(outcomes);
  assert.equal(fulfilled, 10);
  // Each worker sits out the SDK's backoff, so the batch lasts until the stop is checked, at 5 and 15 s.
  assert.ok(SKIPPED >= 24 && vendor.count() <= 16, `${SKIPPED} skipped, ${vendor.count()} sent`);
  assert.ok(outcomes.every(({ kind }) => kind === "ok" || kind === "quota"));
});

test("an upload through the openai SDK is resent with the same bytes", async (t) => {
  const { url, requests } = await scriptedServer(t, refusal(429), { body: { id: "file-1" } });
  const client = openai(url, { fetch: createLimiter({ concurrency: 1 }).fetch });
  const file = new File(["contents"], "a.jsonl");
  assert.equal((await client.files.create({ file, purpose: "batch" })).id, "file-1");
  assert.match(String(requests[0].body), /contents/);
  assert.deepEqual(requests[1].body, requests[0].body);
});
