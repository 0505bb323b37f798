import assert from "node:assert/strict";
import { test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { embedMany, generateText, streamText } from "ai";
import OpenAI from "openai";
import { mockVendor } from "paceline/testing";

const [GPT, CLAUDE] = ["gpt-4o", "claude-sonnet-4-6"];
const prompt = "Say five words";
const messages = [{ role: "user", content: prompt }];

function start() {
  const vendor = mockVendor({ latency: 0, outputTokens: 5 });
  return { vendor, settings: { apiKey: "test-key", baseURL: vendor.url, fetch: vendor.fetch } };
}

const fromChat = ({ choices: [{ message, finish_reason }], usage }) => [
  message.content,
  usage.prompt_tokens,
  usage.completion_tokens,
  finish_reason === "length",
];
const fromResponse = ({ output, usage, status }) => [
  output[0].content[0].text,
  usage.input_tokens,
  usage.output_tokens,
  status === "incomplete",
];
const fromMessage = ({ content, usage, stop_reason }) => [
  content[0].text,
  usage.input_tokens,
  usage.output_tokens,
  stop_reason === "max_tokens",
];

/** Each gives the text, the input and output tokens, and whether the limit `most` ended it. */
const CALLS = {
  "openai's chat": (settings, most) =>
    new OpenAI(settings).chat.completions
      .create({ model: GPT, messages, max_completion_tokens: most })
      .then(fromChat),
  "openai's chat stream": (settings, max_tokens) =>
    new OpenAI(settings).chat.completions
      .stream({ model: GPT, messages, max_tokens, stream_options: { include_usage: true } })
      .finalChatCompletion()
      .then(fromChat),
  "openai's responses": (settings, most) =>
    new OpenAI(settings).responses
      .create({ model: GPT, input: messages, max_output_tokens: most })
      .then(fromResponse),
  "openai's responses stream": (settings, most) =>
    new OpenAI(settings).responses
      .stream({ model: GPT, input: messages, max_output_tokens: most })
      .finalResponse()
      .then(fromResponse),
  "anthropic's messages": (settings, max_tokens = 1024) =>
    new Anthropic(settings).messages
      .create({ model: CLAUDE, messages, max_tokens })
      .then(fromMessage),
  "anthropic's messages stream": (settings, max_tokens = 1024) =>
    new Anthropic(settings).messages
      .stream({ model: CLAUDE, messages, max_tokens })
      .finalMessage()
      .then(fromMessage),
};

for (const [provider, modelFor] of Object.entries({
  "@ai-sdk/openai": (settings) => createOpenAI(settings)(GPT),
  "@ai-sdk/openai's chat": (settings) => createOpenAI(settings).chat(GPT),
  "@ai-sdk/anthropic": (settings) => createAnthropic(settings)(CLAUDE),
})) {
  for (const [name, call] of Object.entries({ generateText, streamText })) {
    CALLS[`${name} with ${provider}`] = async (settings, maxOutputTokens) => {
      const result = await call({ model: modelFor(settings), prompt, maxOutputTokens });
      const { inputTokens, outputTokens } = await result.usage;
      const isCut = (await result.finishReason) === "length";
      return [await result.text, inputTokens, outputTokens, isCut];
    };
  }
}

for (const [name, call] of Object.entries(CALLS)) {
  test(`${name} reads the text, the usage on record, and a cut at the output limit`, async () => {
    const { vendor, settings } = start();
    assert.deepEqual(await call(settings), ["word word word word word", 6, 5, false]);
    assert.deepEqual(await call(settings, 2), ["word word", 6, 2, true]);
    assert.deepEqual(
      vendor.requests.flatMap(({ inputTokens, outputTokens }) => [inputTokens, outputTokens]),
      [6, 5, 6, 2],
    );
  });
}

test("a chat stream has no usage unless it is asked for", async () => {
  const { completions } = new OpenAI(start().settings).chat;
  const chunks = await Array.fromAsync(
    await completions.create({ model: GPT, messages, stream: true }),
  );
  assert.deepEqual(
    chunks.map((chunk) => "usage" in chunk),
    [false, false, false],
  );
});

test("openai and ai read a vector for each input, and the usage", async () => {
  const { settings } = start();
  const [model, values] = ["text-embedding-3-small", ["one two", "three"]];
  const { embeddings } = new OpenAI(settings);
  const { data, usage } = await embeddings.create({ model, input: values, dimensions: 4 });
  assert.deepEqual(
    [data.map(({ embedding }) => [...embedding]), usage.prompt_tokens],
    [Array(2).fill([0.5, 0.5, 0.5, 0.5]), 3],
  );
  const many = await embedMany({ model: createOpenAI(settings).embedding(model), values });
  assert.deepEqual([many.embeddings.map(({ length }) => length), many.usage.tokens], [[8, 8], 3]);
});
