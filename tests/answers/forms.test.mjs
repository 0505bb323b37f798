// Each provider's forms, written from its documents, whole and in pieces of any size.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { range, scenario, sleep } from "../support/scenario.mjs";

const SSE = "text/event-stream; charset=utf-8";
const JSON_TYPE = "application/json";
const json = JSON.stringify;
const data = (value) => `data: ${json(value)}\n\n`;
const named = (type, fields) => `event: ${type}\n${data({ type, ...fields })}`;
const messages = [{ role: "user", content: "Hi" }];
const chunk = (delta, finish_reason = null) =>
  data({ choices: [{ index: 0, delta, finish_reason }] });
const candidate = (fields) => ({
  candidates: [{ content: { role: "model", parts: [{ text: "é" }] }, ...fields }],
});
const googleError = json(
  { error: { code: 429, message: "Busy", status: "RESOURCE_EXHAUSTED" } },
  null,
  2,
);
/** Longer than all that is kept of a body. */
const instructions = "Be brief. ".repeat(6000);

/** Amazon's frame: two lengths and a checksum, the headers, the payload, and another checksum. */
function frame(kind, name, payload) {
  const header = (key, value) =>
    `${String.fromCharCode(key.length)}${key}\x07\0${String.fromCharCode(value.length)}${value}`;
  const headers =
    header(`:${kind}-type`, name) +
    header(":content-type", JSON_TYPE) +
    header(":message-type", kind);
  return `\0\0\0{\0\0\0R:\n}"${headers}${json({ ...payload, p: "abcdef" })}{"\n\x02`;
}
const wrapped = (event) => frame("event", "chunk", { bytes: btoa(json(event)) });
const BEDROCK = {
  type: "application/vnd.amazon.eventstream",
  throttle: frame("exception", "throttlingException", { message: "Slow" }),
};

const STREAMS = {
  "OpenAI's chat": {
    opening: chunk({ role: "assistant", content: "", refusal: null }),
    word: chunk({ content: "é" }),
    finish: `${chunk({}, "stop")}data: [DONE]\n\n`,
    throttle: data({ error: { type: "tokens", code: "rate_limit_exceeded", message: "Slow" } }),
  },
  "Azure's chat": {
    opening: data({ choices: [], object: "", prompt_filter_results: [{ prompt_index: 0 }] }),
    word: chunk({ tool_calls: [{ index: 0, function: { name: "look" } }] }),
    finish: chunk({}, "tool_calls"),
    throttle: data({ error: { code: "429", message: "Slow" } }),
  },
  OpenRouter: {
    opening: ": OPENROUTER PROCESSING\n\n",
    word: chunk({ reasoning: "é" }),
    finish: "data: [DONE]",
    throttle: `${data({ error: { code: 429, message: "Slow" }, choices: [{ delta: { content: "" }, finish_reason: "error" }] })}data: [DONE]\n\n`,
  },
  "OpenAI's responses": {
    path: "/v1/responses",
    opening:
      named("response.created", { response: { error: null, instructions } }) +
      named("response.output_item.added", { item: { type: "message" } }),
    word: named("response.output_text.delta", { delta: "é" }),
    finish: named("response.completed", {
      response: { error: null, instructions, output: [{ error: "A tool's" }] },
    }),
    throttle: named("response.failed", {
      response: { status: "failed", error: { code: "rate_limit_exceeded" }, instructions },
    }),
  },
  Anthropic: {
    path: "/v1/messages",
    opening:
      named("message_start", { message: { content: [] } }) +
      named("content_block_start", { content_block: { type: "text", text: "" } }) +
      named("ping"),
    word: named("content_block_delta", { delta: { type: "text_delta", text: '{"error":"é"}' } }),
    finish:
      named("content_block_stop") +
      named("message_delta", { delta: { stop_reason: "end_turn" } }) +
      named("message_stop"),
    throttle: named("error", { error: { type: "rate_limit_error", message: "Slow" } }),
  },
  Gemini: {
    path: "/v1beta/models/m:streamGenerateContent?alt=sse",
    body: { contents: [{ parts: [{ text: "Hi" }] }] },
    word: `data: ${json(candidate())}\r\n\r\n`,
    finish: `data: ${json(candidate({ image: instructions, finishReason: "STOP" }))}\r\n\r\n`,
    throttle: googleError,
  },
  "Bedrock's Converse": {
    ...BEDROCK,
    path: "/model/a.b-v1%3A0/converse-stream",
    body: { messages },
    opening: frame("event", "messageStart", { role: "assistant" }),
    word: frame("event", "contentBlockDelta", { delta: { text: "é" } }),
    finish:
      frame("event", "messageStop", { stopReason: "end_turn" }) +
      frame("event", "metadata", { usage: {} }),
  },
  "Bedrock's InvokeModel": {
    ...BEDROCK,
    path: "/model/a.b/invoke-with-response-stream",
    body: { messages },
    opening: wrapped({ type: "message_start" }),
    word: wrapped({ type: "content_block_delta", delta: { text: "a" } }),
    finish: wrapped({ type: "message_stop" }),
  },
  Ollama: {
    path: "/api/chat",
    type: "application/x-ndjson",
    word: `${json({ message: { content: "é" }, done: false })}\n`,
    finish: `${json({ message: { content: "" }, done: true, context: range(20_000) })}\n`,
    throttle: `${json({ error: "the model has crashed" })}\n`,
    kind: "transient",
  },
};

/** Answers with each of `bodies` in turn, in pieces of `size` bytes. Gives the outcome of reading it. */
async function ask(
  { path = "/v1/chat/completions", type = SSE, body = { model: "m", messages } },
  bodies,
  size,
  options,
) {
  let sends = 0;
  async function* pieces(bytes) {
    // Long bodies take larger steps, to keep the test quick.
    const step = Math.max(size, bytes.length >> 6);
    for (let at = 0; at < bytes.length; at += step)
      yield sleep(1).then(() => bytes.subarray(at, at + step));
  }
  const fetch = async () =>
    new Response(ReadableStream.from(pieces(new TextEncoder().encode(bodies[sends++]))), {
      headers: { "content-type": type },
    });
  const limiter = createLimiter({
    concurrency: 1,
    idempotent: true,
    maxAttempts: 2,
    fetch,
    ...options,
  });
  const init = { method: "POST", body: json(body) };
  const [outcome] = await mapSettled([0], limiter, async () =>
    (await limiter.fetch(`https://a.invalid${path}`, init)).text(),
  );
  return { ...outcome, sends };
}

const SIZES = [1, 7, 1e6];

for (const [name, form] of Object.entries(STREAMS)) {
  const { opening = "", word, finish, throttle, kind = "throttled" } = form;
  const whole = opening + word + word + finish;
  const each = (promise, check) =>
    scenario(promise, async () => {
      for (const size of SIZES) await check((...bodies) => ask(form, bodies, size));
    });

  describe(name, () => {
    each("a whole stream is done, and unchanged", async (read) => {
      assert.partialDeepStrictEqual(await read(whole), { ok: true, value: whole, sends: 1 });
    });

    each("an error or an end before the first word is resent unseen", async (read) => {
      for (const failed of [opening + throttle, opening]) {
        assert.partialDeepStrictEqual(await read(failed, whole), {
          ok: true,
          value: whole,
          sends: 2,
        });
      }
    });

    each(
      "an error after any number of words is that failure, and reaches the reader",
      async (read) => {
        for (const words of [1, 2000]) {
          const value = opening + word.repeat(words) + throttle;
          assert.partialDeepStrictEqual(await read(value), { ok: false, kind, value, sends: 1 });
        }
      },
    );

    each(
      "an end before the finish fails the reader, between events or inside one",
      async (read) => {
        for (const rest of ["", word.slice(0, -12), word.repeat(2000)]) {
          const { kind, reason, sends } = await read(opening + word + rest);
          assert.deepEqual([kind, reason?.code, sends], ["transient", "BROKEN_ANSWER", 1]);
        }
      },
    );
  });
}

const MODEL = { type: JSON_TYPE };
const GRAPHQL = { type: JSON_TYPE, path: "/graphql", body: { query: "{ viewer { id } }" } };
const ARRAY = {
  ...STREAMS.Gemini,
  path: "/v1beta/models/m:streamGenerateContent",
  type: JSON_TYPE,
};

for (const [name, form, kind, body] of [
  [
    "OpenRouter's error, after spaces",
    MODEL,
    "throttled",
    `\n   \n${json({ error: { code: 429 }, user_id: "u" })}`,
  ],
  ["OpenRouter's spaces, and no more", MODEL, "transient", "\n   \n"],
  [
    "OpenRouter's spent credit",
    MODEL,
    "quota",
    json({ error: { code: 402, message: "Insufficient credits" } }),
  ],
  [
    "a choice that ends in an error",
    MODEL,
    "transient",
    json({ choices: [{ error: { code: 502 }, finish_reason: "error" }] }),
  ],
  [
    "a failed response",
    MODEL,
    "transient",
    json({ status: "failed", error: { code: "server_error" }, output: [] }),
  ],
  ["Gemini's array with an error", ARRAY, "throttled", `[${googleError}\n]`],
  [
    "GitHub's throttle",
    GRAPHQL,
    "throttled",
    json({ errors: [{ type: "RATE_LIMITED", message: "API rate limit exceeded" }] }),
  ],
  [
    "GitHub's timeout",
    GRAPHQL,
    "transient",
    json({ data: null, errors: [{ message: "Something went wrong while executing your query." }] }),
  ],
  [
    "Shopify's throttle",
    GRAPHQL,
    "throttled",
    json({ errors: [{ message: "Throttled", extensions: { code: "THROTTLED" } }] }),
  ],
  [
    "Shopify's own fault",
    GRAPHQL,
    "transient",
    json({ errors: [{ extensions: { code: "INTERNAL_SERVER_ERROR" } }] }),
  ],
  [
    "a throttled query to any path",
    { ...GRAPHQL, path: "/" },
    "throttled",
    json({ errors: [{ type: "RATE_LIMITED" }] }),
  ],
]) {
  scenario(`${name} is ${kind}`, async () => {
    for (const size of SIZES) {
      const outcome = await ask(form, [body], size, { maxAttempts: 1 });
      assert.deepEqual([outcome.ok, outcome.kind], [false, kind]);
    }
  });
}

const refusal = json({ error: { code: 429, message: "Rate limit exceeded" } });

for (const [name, form, body] of [
  ["an error that is only data", { ...MODEL, path: "/jobs", body: { id: 7 } }, refusal],
  [
    "a car with an error",
    { ...MODEL, path: "/cars", body: { model: "Civic", text: "Red" } },
    refusal,
  ],
  [
    "an answer that quotes an error",
    MODEL,
    json({ choices: [{ message: { content: refusal } }], error: null }),
  ],
  [
    "errors before some data",
    GRAPHQL,
    json({ errors: [{ type: "NOT_FOUND" }], data: { viewer: null } }),
  ],
  [
    "Gemini's array",
    ARRAY,
    `[${json(candidate(), null, 2)}\n,\r\n${json(candidate({ finishReason: "STOP" }), null, 2)}\n]`,
  ],
  [
    "a stream of an unknown form",
    {},
    data({ token: "a" }) + data({ type: "ping" }) + data({ last: true }),
  ],
  [
    "a stream with its own closing marker",
    {},
    `${chunk({ content: "a" })}event: done\ndata: END\n\n`,
  ],
  [
    "a stream with a garbled event",
    {},
    `${chunk({ content: "a" })}data: {not json\n\n${chunk({}, "stop")}`,
  ],
  ["text that is labelled a stream", {}, "Hello, world"],
  ["a web page", MODEL, "<html>error</html>"],
  ["JSON that is cut", MODEL, '{"error":{"code":4'],
  ["JSON without end", MODEL, "[".repeat(100_000)],
  ["a huge error", MODEL, json({ error: { message: "a".repeat(5e6) } })],
  [
    "a search whose query looks like GraphQL",
    { ...GRAPHQL, path: "/search" },
    json({ errors: ["shard 3"], hits: [1] }),
  ],
  ["sound", { type: "audio/mpeg" }, refusal],
  ["no body", MODEL, ""],
]) {
  scenario(`${name} passes through unchanged`, async () => {
    for (const size of SIZES) {
      const { ok, value, sends } = await ask(form, [body], size);
      assert.deepEqual([ok, value === body, sends], [true, true, 1]);
    }
  });
}
