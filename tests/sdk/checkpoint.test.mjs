import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import {
  BedrockRuntimeClient,
  ConverseCommand,
  InvokeModelCommand,
} from "@aws-sdk/client-bedrock-runtime";
import { GoogleGenAI } from "@google/genai";
import { Document } from "@langchain/core/documents";
import { load } from "@langchain/core/load";
import * as messages from "@langchain/core/messages";
import { FakeChatModel, FakeListChatModel } from "@langchain/core/utils/testing";
import { request } from "@octokit/request";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { embedMany, generateText, jsonSchema, Output, streamText, tool } from "ai";
import OpenAI from "openai";
import { mapLimit } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { mockVendor } from "paceline/testing";
import Stripe from "stripe";
import { roundTrip, scratchPath } from "../support/scratch.mjs";

const headers = { "x-request-id": "req_1", "request-id": "req_1" };
const answering = (body) => ({
  apiKey: "key",
  fetch: async () => Response.json(body, { headers }),
});
const completion = (message, finish_reason = "stop") => ({
  id: "chat_1",
  created: 1,
  model: "m",
  choices: [{ index: 0, finish_reason, message: { role: "assistant", ...message } }],
  usage: { prompt_tokens: 1, completion_tokens: 2 },
});
const chat = (...answer) => createOpenAI(answering(completion(...answer))).chat("m");

test("an openai completion comes back the same, with its request id", async (t) => {
  const openai = new OpenAI(answering(completion({ content: "hi" })));
  const result = await openai.chat.completions.create({ model: "m", messages: [] });
  const restored = await roundTrip(t, result);
  assert.deepEqual(restored, result);
  assert.equal(restored._request_id, "req_1");
});

test("a parsed openai response keeps its text and parsed output", async (t) => {
  const output = [{ type: "message", content: [{ type: "output_text", text: '{"a":1}' }] }];
  const openai = new OpenAI(answering({ object: "response", status: "completed", output }));
  const format = { type: "json_schema", name: "a", schema: {} };
  const result = await openai.responses.parse({ model: "m", input: "", text: { format } });
  const restored = await roundTrip(t, result);
  assert.equal(restored.output_text, '{"a":1}');
  assert.deepEqual(restored.output_parsed, { a: 1 });
});

test("an anthropic message comes back the same, with its request id", async (t) => {
  const anthropic = new Anthropic(answering({ content: [{ type: "text", text: "hi" }] }));
  const result = await anthropic.messages.create({ model: "m", max_tokens: 1, messages: [] });
  const restored = await roundTrip(t, result);
  assert.deepEqual(restored, result);
  assert.equal(restored._request_id, "req_1");
});

test("an ai text result reads the same through its getters", async (t) => {
  const output = Output.object({ schema: jsonSchema({ type: "object" }) });
  const result = await generateText({ model: chat({ content: '{"a":1}' }), prompt: "hi", output });
  const restored = await roundTrip(t, result);
  for (const name of ["text", "output", "usage", "content", "finishReason", "response"]) {
    assert.deepEqual(restored[name], result[name]);
  }
  assert.equal(restored.steps[0].text, '{"a":1}');
  assert.equal(JSON.stringify(restored), JSON.stringify(result));
});

test("an ai result whose tool failed is stored, with the tool's message", async (t) => {
  const call = { id: "call_1", type: "function", function: { name: "find", arguments: "{}" } };
  const execute = () => Promise.reject(new RangeError("not found"));
  const result = await generateText({
    model: chat({ tool_calls: [call] }, "tool_calls"),
    prompt: "hi",
    tools: { find: tool({ inputSchema: jsonSchema({ type: "object" }), execute }) },
  });
  const restored = await roundTrip(t, result);
  assert.deepEqual(restored.toolCalls, result.toolCalls);
  assert.equal(String(restored.content.at(-1).error), "RangeError: not found");
});

test("ai embeddings are stored, and an ai stream is refused", async (t) => {
  const provider = createOpenAI(answering({ data: [{ index: 0, embedding: [0.5, -1] }] }));
  const result = await embedMany({ model: provider.embedding("m"), values: ["hi"] });
  assert.deepEqual((await roundTrip(t, result)).embeddings, [[0.5, -1]]);
  const stream = streamText({ model: chat({ content: "hi" }), prompt: "hi", onError() {} });
  await assert.rejects(roundTrip(t, stream), /would not come back the same/);
});

test("a Gemini response reads the same through its getters, and storing it logs nothing", async (t) => {
  const parts = [
    { text: "hm", thought: true },
    { text: "hi" },
    { functionCall: { name: "find" } },
    { inlineData: { data: "AQI=" } },
    { executableCode: { code: "1" } },
  ];
  const candidates = [{ content: { parts } }, { content: { parts: [{ text: "other" }] } }];
  const baseUrl = await serving(t, { candidates });
  const warn = t.mock.method(console, "warn", () => {});
  const { models } = new GoogleGenAI({ apiKey: "key", httpOptions: { baseUrl } });
  const result = await models.generateContent({ model: "m", contents: "hi" });
  const restored = await roundTrip(t, result);
  assert.equal(warn.mock.callCount(), 0);
  assert.equal(restored.text, "hi");
  for (const name of ["candidates", "data", "functionCalls", "executableCode"]) {
    assert.deepEqual(restored[name], result[name]);
  }
});

const { AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage } = messages;
const conversation = () => [
  new SystemMessage("Be brief"),
  new HumanMessage({ content: [{ type: "text", text: "Where?" }] }),
  new AIMessage({
    content: "Looking",
    tool_calls: [{ id: "call_1", name: "find", args: { order: 1 } }],
    usage_metadata: { input_tokens: 1, output_tokens: 2, total_tokens: 3 },
    response_metadata: { model_provider: "openai" },
  }),
  new ToolMessage({ content: "In transit", tool_call_id: "call_1" }),
  new AIMessageChunk("On its ").concat(new AIMessageChunk("way")),
];

test("LangChain's messages read the same, and LangChain takes them for its own", async (t) => {
  const answer = await new FakeListChatModel({ responses: ["Soon"] }).invoke("When?");
  const originals = [...conversation(), answer];
  const restored = await roundTrip(t, originals);
  for (const [at, original] of originals.entries()) {
    for (const name of [...Object.keys(original), "text", "contentBlocks"]) {
      assert.deepEqual(restored[at][name], original[name], name);
    }
    assert.equal(restored[at].getType(), original.getType());
    assert.equal(AIMessage.isInstance(restored[at]), AIMessage.isInstance(original));
  }
  assert.equal(JSON.stringify(restored), JSON.stringify(originals));
  assert.equal(JSON.stringify(await roundTrip(t, restored)), JSON.stringify(originals));
  const echo = async (history) => (await new FakeChatModel({}).invoke(history)).text;
  assert.equal(await echo(restored), await echo(originals));
  const stored = messages.mapChatMessagesToStoredMessages;
  assert.deepEqual(stored(restored), stored(originals));
});

test("a LangChain document is stored, and decode can make real messages again", async (t) => {
  const document = new Document({ pageContent: "text", metadata: { page: 1 } });
  assert.deepEqual(await roundTrip(t, document), { ...document });

  const checkpoint = fileCheckpoint(scratchPath(t), { encode: JSON.stringify, decode: load });
  const options = { checkpoint, job: "job", key: String };
  await mapLimit([1], 1, () => new AIMessageChunk("a"), options);
  const [chunk] = await mapLimit([1], 1, assert.fail, options);
  assert.equal(chunk.concat(new AIMessageChunk("b")).text, "ab");
});

async function serving(t, body) {
  const server = await mockVendor({ latency: 0, reply: () => body }).listen();
  t.after(server.close);
  return server.url;
}

test("a Stripe object and an Octokit answer come back the same", async (t) => {
  const url = await serving(t, { id: "cus_1" });
  const { hostname: host, port } = new URL(url);
  const stripe = new Stripe("key", { host, port, protocol: "http", telemetry: false });
  for (const result of [await stripe.customers.create({}), await request(`GET ${url}/user`)]) {
    assert.deepEqual(await roundTrip(t, result), result);
  }
});

test("a Bedrock answer comes back the same, and a raw one with its bytes", async (t) => {
  const body = { output: { message: { role: "assistant", content: [{ text: "hi" }] } } };
  const bedrock = new BedrockRuntimeClient({
    endpoint: await serving(t, body),
    region: "us-east-1",
    credentials: { accessKeyId: "test", secretAccessKey: "test" },
    defaultsMode: "standard",
    requestHandler: new NodeHttpHandler(),
  });
  const answer = await bedrock.send(new ConverseCommand({ modelId: "m", messages: [] }));
  assert.deepEqual(await roundTrip(t, answer), answer);
  const raw = await bedrock.send(new InvokeModelCommand({ modelId: "m", body: "{}" }));
  const restored = await roundTrip(t, raw);
  assert.deepEqual(JSON.parse(new TextDecoder().decode(restored.body)), body);
  assert.equal(restored.body.transformToString(), raw.body.transformToString());
});
