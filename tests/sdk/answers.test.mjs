// Answers that go wrong after their status line, as the real SDKs read them over real sockets.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, streamText } from "ai";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { scriptedServer } from "../support/scripted-server.mjs";
import { anthropic, errorOf, eventStream, gemini, openai, prompt } from "./clients.mjs";

const TEXT = "one two three four five six";
const asked = { model: "m", input: "Hi" };

async function joined(stream, textOf = (part) => part) {
  let text = "";
  for await (const part of await stream) text += textOf(part) ?? "";
  return text;
}

const aiModels = (baseURL, fetch) => ({
  chat: createOpenAI({ apiKey: "test-key", baseURL, fetch }).chat("m"),
  responses: createOpenAI({ apiKey: "test-key", baseURL, fetch }).responses("m"),
  messages: createAnthropic({ apiKey: "test-key", baseURL, fetch })("claude-sonnet-4-5"),
});
const throughAi = (ask) =>
  Object.fromEntries(
    ["chat", "responses", "messages"].map((name) => [
      `ai's ${name}`,
      (url, fetch) => ask({ model: aiModels(url, fetch)[name], prompt: "Hi" }),
    ]),
  );

// Each keeps its own retries on, which must add no request.
const STREAMS = {
  "openai's chat": (url, fetch) =>
    joined(
      openai(url, { fetch }).chat.completions.create({ ...prompt, stream: true }),
      ({ choices }) => choices[0]?.delta.content,
    ),
  "openai's responses": (url, fetch) =>
    joined(openai(url, { fetch }).responses.create({ ...asked, stream: true }), (it) => it.delta),
  "Anthropic's messages": (url, fetch) =>
    joined(
      anthropic(url, { fetch }).messages.create({ ...prompt, stream: true }),
      ({ delta }) => delta?.text,
    ),
  ...throughAi((call) => joined(streamText({ ...call, onError() {} }).textStream)),
};
const WHOLES = {
  "openai's chat": async (url, fetch) =>
    (await openai(url, { fetch }).chat.completions.create(prompt)).choices[0].message.content,
  "openai's responses": async (url, fetch) =>
    (await openai(url, { fetch }).responses.create(asked)).output_text,
  "Anthropic's messages": async (url, fetch) =>
    (await anthropic(url, { fetch }).messages.create(prompt)).content[0].text,
  ...throughAi(async (call) => (await generateText(call)).text),
};
const KINDS = { 429: "throttled", 503: "transient", cut: "transient", stall: "transient" };
const FAULTS = [429, 503, "cut", "stall", "end"];

async function settle(t, ask, faults, limiterOptions, batchOptions) {
  const vendor = mockVendor({ latency: 0, reply: () => TEXT, faults });
  const { url, close } = await vendor.listen();
  t.after(close);
  // Only a stall is to run into it, however busy the machine is.
  const idleTimeout = faults[0].inBody === "stall" ? 1500 : undefined;
  const limiter = createLimiter({
    concurrency: 1,
    idempotent: true,
    idleTimeout,
    onEvent() {},
    ...limiterOptions,
  });
  const [outcome] = await mapSettled([0], limiter, () => ask(url, limiter.fetch), batchOptions);
  return { ...outcome, runs: outcome.attempts.length, sends: vendor.count() };
}

const each = (clients, faults, name, body) => {
  for (const [client, ask] of Object.entries(clients)) {
    for (const inBody of faults) test(`${client}: ${inBody} ${name}`, (t) => body(t, ask, inBody));
  }
};

describe("a model's answer", { concurrency: 10, timeout: 180_000 }, () => {
  for (const [form, clients, faults] of [
    ["a stream", STREAMS, FAULTS],
    ["a whole answer", WHOLES, [429, 503, "cut", "stall"]],
  ]) {
    each(
      clients,
      faults,
      `before the output of ${form} is resent unseen`,
      async (t, ask, inBody) => {
        const { value, ok, runs, sends } = await settle(t, ask, [{ inBody }]);
        assert.deepEqual([value, ok, runs, sends], [TEXT, true, 1, 2]);
      },
    );

    each(
      clients,
      faults,
      `in ${form} that is given up on is not sent again`,
      async (t, ask, inBody) => {
        const { kind, sends } = await settle(t, ask, [{ inBody }], { maxAttempts: 1 });
        assert.deepEqual([kind, sends], [KINDS[inBody] ?? "transient", 1]);
      },
    );

    each(clients, [400], `in ${form} is permanent`, async (t, ask, inBody) => {
      const { kind, sends } = await settle(t, ask, [{ inBody }]);
      assert.deepEqual([kind, sends], ["permanent", 1]);
    });
  }

  each(
    STREAMS,
    FAULTS,
    "after some words runs an idempotent worker again",
    async (t, ask, inBody) => {
      const faults = [{ inBody, after: 1 }];
      const { value, ok, runs, sends } = await settle(t, ask, faults, {}, { idempotent: true });
      assert.deepEqual([value, ok, runs, sends], [TEXT, true, 2, 2]);
    },
  );

  each(
    STREAMS,
    FAULTS,
    "after some words leaves any other worker not done",
    async (t, ask, inBody) => {
      const { kind, sends } = await settle(t, ask, [{ inBody, after: 1 }]);
      assert.deepEqual([kind, sends], [KINDS[inBody] ?? "transient", 1]);
    },
  );
});

test("Gemini's SDK never sees an early error, and throws for a stream that stops short", async (t) => {
  const word = (fields) => ({ candidates: [{ content: { parts: [{ text: "Hi" }] }, ...fields }] });
  const busy = { ...eventStream([]), body: JSON.stringify({ error: { code: 429 } }, null, 2) };
  const replies = [busy, eventStream([word({ finishReason: "STOP" })]), eventStream([word()])];
  const { url } = await scriptedServer(t, ...replies);
  const { models } = gemini(url, createLimiter({ concurrency: 1 }).fetch);
  const ask = () =>
    joined(models.generateContentStream({ model: "m", contents: "Hi" }), (it) => it.text);
  assert.deepEqual([await ask(), (await errorOf(ask())).code], ["Hi", "BROKEN_ANSWER"]);
});
