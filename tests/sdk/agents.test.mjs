// The recipes of docs/agents.md, as written, with every origin in them pointed at one local server.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { after, test } from "node:test";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { classify } from "paceline";
import { failure, gauge, range, sleep } from "../support/scenario.mjs";
import { reset, scriptedServer, send } from "../support/scripted-server.mjs";
import { FAN_OUT, keepLocal, modelAnswer } from "./agents.mjs";

keepLocal();

/** One for the whole file, as @openai/agents keeps its first client. Each test sets `answer`. */
let answer;
const server = await scriptedServer({ after }, (...args) => answer(...args));
Object.assign(process.env, { OPENAI_API_KEY: "test-key", OPENAI_BASE_URL: `${server.url}/v1` });

const page = readFileSync(new URL("../../docs/agents.md", import.meta.url), "utf8");
const blocks = [...page.matchAll(/^## (.+)\n[^#]*?```ts\n([\s\S]*?)```/gm)];
const recipes = Object.fromEntries(blocks.map(([, name, code]) => [name, code]));

/** Under node_modules, where imports resolve and nothing is tracked. */
const folder = new URL("../node_modules/.agents/", import.meta.url);
mkdirSync(folder, { recursive: true });
after(() => rmSync(folder, { recursive: true }));

/** Runs the recipe afresh. Its limiter is the latest installed, and so has the server's origin. */
function load(name, reply, edit = (code) => code) {
  answer = typeof reply === "function" ? reply : (response) => send(response, reply);
  server.requests.length = 0;
  const code = edit(recipes[name])
    .replace(/https:\/\/[\w.]+/g, server.url)
    .replace("concurrency: 4", "maxAttempts: 3, concurrency: 4")
    .replace("declare const token: string", 'const token = "test-token"');
  const file = new URL(`${randomUUID()}.mjs`, folder);
  writeFileSync(file, stripTypeScriptTypes(code));
  return import(file);
}

const refusal = {
  status: 429,
  headers: { "retry-after": 0, "retry-after-ms": 1 },
  body: { error: { message: "No" } },
};

/** Answers with `bodyOf(request)` after a while. */
function working(seen, bodyOf) {
  return async (response, request) => {
    await seen.work(40);
    send(response, { body: bodyOf(request) });
  };
}

test("the page has these recipes", () => {
  const names = ["LangChain", "LangGraph", "@openai/agents", "MCP", "Slack"];
  assert.deepEqual(Object.keys(recipes), names);
});

for (const name of ["LangChain", "@openai/agents"]) {
  test(`${name}: ${FAN_OUT} sub-agents with ${FAN_OUT} parallel tools each keep a cap of 4`, async () => {
    const seen = gauge();
    const { ask } = await load(name, working(seen, modelAnswer));
    await ask("Why?");
    // Each agent asks the model twice.
    assert.deepEqual([seen.peak, seen.starts.length], [4, 2 + FAN_OUT * (2 + FAN_OUT)]);
  });
}

test("LangGraph: 12 parallel nodes keep a cap of 4", async () => {
  const seen = gauge();
  const { ask } = await load("LangGraph", working(seen, modelAnswer));
  const { answers } = await ask(...range(12).map((index) => `Why ${index}?`));
  assert.deepEqual([seen.peak, answers], [4, range(12).map(() => "Done")]);
});

test("Slack: 12 messages keep a cap of 4", async () => {
  const seen = gauge();
  const { post } = await load(
    "Slack",
    working(seen, () => ({ ok: true })),
  );
  await Promise.all(range(12).map(() => post("Hi")));
  assert.deepEqual([seen.peak, seen.starts.length], [4, 12]);
});

for (const name of ["LangChain", "LangGraph", "@openai/agents", "Slack"]) {
  test(`${name}: a call that is always refused is sent 3 times`, async () => {
    const [call] = Object.values(await load(name, refusal));
    const { kind } = await classify(await failure(call("Why?")));
    assert.deepEqual([kind, server.requests.length], ["throttled", 3]);
  });
}

const idempotent = (code) => code.replace("concurrency: 4", "concurrency: 4, idempotent: true");

for (const [name, what, reply] of [
  ["LangChain", "is always reset", reset],
  ["@openai/agents", "is always reset", reset],
  ["@openai/agents", "always gets a 500", { status: 500 }],
]) {
  test(`${name}: an idempotent call that ${what} is sent 3 times`, async () => {
    const { ask } = await load(name, reply, idempotent);
    await failure(ask("Why?"));
    assert.equal(server.requests.length, 3);
  });
}

/** A real MCP server with the tools `work` and `ask`, beside a model. `refuses` picks messages to refuse. */
function mcp(t, seen, refuses = () => false) {
  const sessions = new Map();
  return async (response, request) => {
    if (request.url !== "/mcp") return send(response, { body: "Done" });
    const message = request.body.length > 0 ? JSON.parse(request.body) : undefined;
    if (message && refuses(message)) return send(response, refusal);
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const id = randomUUID();
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => id });
      sessions.set(id, transport);
      const host = new McpServer({ name: "test", version: "1.0.0" });
      host.registerTool("work", {}, () => seen.work(40).then(() => ({ content: [] })));
      host.registerTool("ask", {}, () => host.server.ping().then(() => ({ content: [] })));
      await host.connect(transport);
      t.after(() => host.close());
    }
    await transport.handleRequest(response.req, response, message);
  };
}

test("MCP: four clients on a cap of 4 leave it all to the model and their tools", {
  timeout: 20_000,
}, async (t) => {
  const seen = gauge();
  const { connect, callTool } = await load("MCP", mcp(t, seen));
  const clients = await Promise.all(range(4).map(connect));
  const streams = () => server.requests.filter(({ method }) => method === "GET").length;
  while (streams() < 4) await sleep(5, t.signal);

  const model = await fetch(`${server.url}/v1/responses`, { method: "POST", body: "{}" });
  assert.equal(await model.text(), "Done");
  await Promise.all(range(12).map((index) => callTool(clients[index % 4], "work")));
  assert.deepEqual([seen.peak, seen.starts.length, streams()], [4, 12, 4]);
  await Promise.all(clients.map((client) => client.close()));
});

test("MCP: tools that ask their client something can fill the cap", {
  timeout: 20_000,
}, async (t) => {
  const { connect, callTool } = await load("MCP", mcp(t, gauge()));
  const client = await connect();
  t.after(() => client.close());
  while (!server.requests.some(({ method }) => method === "GET")) await sleep(5, t.signal);
  await Promise.all(range(8).map(() => callTool(client, "ask")));
});

test("MCP: a tool call that is always refused is sent 3 times", async (t) => {
  let sends = 0;
  const refuses = ({ method }) => method === "tools/call" && ++sends;
  const { connect, callTool } = await load("MCP", mcp(t, gauge(), refuses));
  const client = await connect();
  await failure(callTool(client, "work"));
  await client.close();
  assert.equal(sends, 3);
});
