// What SDKs really send for a plain prompt has to be recognised, or it would start slowly.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { ChatOpenAI } from "@langchain/openai";
import { generateText, Output, tool } from "ai";
import OpenAI from "openai";
import { createLimiter } from "paceline";
import { z } from "zod";

const CAP = 4;
const baseURL = "https://api.invalid/v1";
const messages = [{ role: "user", content: "Hello" }];
const schema = z.object({ file_id: z.string() });
const tools = { find: tool({ description: "Finds a file", inputSchema: schema }) };
const asked = { system: "Be brief", prompt: "Hello", maxOutputTokens: 50, maxRetries: 0 };

const PROMPTS = {
  "openai's chat": (options) =>
    new OpenAI(options).chat.completions.create({ model: "m", messages, max_tokens: 50 }),
  "openai's responses": (options) =>
    new OpenAI(options).responses.create({ model: "m", input: "Hello", max_output_tokens: 50 }),
  "openai's embeddings": (options) =>
    new OpenAI(options).embeddings.create({ model: "m", input: ["Hello"] }),
  "Anthropic's messages": (options) =>
    new Anthropic(options).messages.create({ model: "m", messages, max_tokens: 50 }),
  "ai with OpenAI": (options) =>
    generateText({ ...asked, tools, model: createOpenAI(options)("gpt-5") }),
  "ai with a schema": (options) =>
    generateText({
      ...asked,
      output: Output.object({ schema }),
      model: createOpenAI(options)("gpt-4o"),
    }),
  "ai with Anthropic": (options) =>
    generateText({ ...asked, tools, model: createAnthropic(options)("claude-sonnet-4-5") }),
  LangChain: ({ apiKey, ...configuration }) =>
    new ChatOpenAI({ apiKey, configuration, maxTokens: 50, maxRetries: 0 }).invoke("Hello"),
  Gemini: ({ apiKey, fetch }) =>
    new GoogleGenAI({ apiKey, httpOptions: { baseUrl: baseURL, fetch } }).models.generateContent({
      model: "m",
      contents: "Hello",
      config: { maxOutputTokens: 50, systemInstruction: "Be brief" },
    }),
};

for (const [name, ask] of Object.entries(PROMPTS)) {
  test(`under a budget, plain prompts through ${name} start at the full cap`, async () => {
    const [bodies, { promise, resolve }] = [[], Promise.withResolvers()];
    const fetch = async (_url, { body }) => {
      if (bodies.push(body) === CAP) resolve(true);
      await promise;
      return new Response("", { status: 400 });
    };
    const limiter = createLimiter({ concurrency: CAP, fetch, budget: { limit: 1e6 } });
    const options = { apiKey: "none", baseURL, fetch: limiter.fetch };
    const batch = Promise.allSettled(Array.from({ length: CAP }, () => ask(options)));
    const isFull = await Promise.race([promise, batch, sleep(5000, false, { ref: false })]);
    resolve();
    await batch;
    assert.equal(isFull, true, bodies[0]);
  });
}
