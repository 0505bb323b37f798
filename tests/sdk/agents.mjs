import assert from "node:assert/strict";

/** Turns tracing off, and fails any request that would leave the machine all the same. */
export function keepLocal() {
  for (const name of Object.keys(process.env)) {
    if (/^(LANGCHAIN|LANGSMITH|OPENAI)_/.test(name)) delete process.env[name];
  }
  process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
  const original = globalThis.fetch;
  globalThis.fetch = async (input, init) => {
    assert.equal(new URL(input.url ?? input).hostname, "127.0.0.1");
    return original(input, init);
  };
}

export const FAN_OUT = 5;

let serial = 0;

/** A model that calls its first tool `FAN_OUT` times at once, and then is done. Any GET is a search. */
export function modelAnswer({ method, url, body }) {
  if (method === "GET") return "Found";
  const { tools: [tool] = [], messages, input = messages } = JSON.parse(body);
  const hasResults = input.some((it) => it.role === "tool" || it.type === "function_call_output");
  const calls = Array.from({ length: tool && !hasResults ? FAN_OUT : 0 }, () => ({
    id: `call_${++serial}`,
    name: tool.name ?? tool.function.name,
    arguments: JSON.stringify({ input: `Question ${serial}` }),
  }));
  return { id: `answer_${++serial}`, ...(url.endsWith("/responses") ? response : chat)(calls) };
}

function chat(calls) {
  const tool_calls = calls.map(({ id, ...call }) => ({ id, type: "function", function: call }));
  const message = calls.length > 0 ? { content: null, tool_calls } : { content: "Done" };
  return { choices: [{ index: 0, message: { role: "assistant", ...message } }] };
}

function response(calls) {
  const content = [{ type: "output_text", text: "Done", annotations: [] }];
  const output =
    calls.length > 0
      ? calls.map((call) => ({ ...call, type: "function_call", call_id: call.id }))
      : [{ type: "message", role: "assistant", status: "completed", content }];
  return { object: "response", status: "completed", output };
}
