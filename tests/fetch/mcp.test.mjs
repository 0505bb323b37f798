// An MCP server may answer a call only once its client has sampled a model, or replied to it.

import assert from "node:assert/strict";
import { AsyncResource } from "node:async_hooks";
import { createLimiter } from "paceline";
import { urlOf } from "../support/hosts.mjs";
import { gauge, range, scenario, sleep } from "../support/scenario.mjs";

const message = (fields) => ({
  method: "POST",
  headers: { "mcp-protocol-version": "2025-06-18" },
  body: JSON.stringify({ jsonrpc: "2.0", ...fields }),
});

/** `ask` stands for the stream on which the server puts its question, which is outside any task. */
function session(options, isStreamed) {
  const [calls, all, replies] = [gauge(), { open: 0, peak: 0 }, new Map()];
  async function serve(id) {
    calls.peak = Math.max(calls.peak, ++calls.open);
    await sleep(10);
    await new Promise((resolve) => replies.set(id, resolve) && ask(id));
    await sleep(10);
    calls.open--;
    all.open--;
    return "done";
  }
  async function fetch(_url, { body = "{}" }) {
    const { id, method } = JSON.parse(body);
    all.peak = Math.max(all.peak, ++all.open);
    if (!method) {
      await sleep(10);
      all.open--;
      replies.get(id)?.();
      return new Response(null, { status: 202 });
    }
    if (!isStreamed) return new Response(await serve(id));
    const say = (stream, text) => stream.enqueue(new TextEncoder().encode(text));
    const start = async (stream) => {
      const pings = range(20).map((at) => setTimeout(() => say(stream, " "), 300 * at));
      say(stream, await serve(id));
      pings.forEach(clearTimeout);
      stream.close();
    };
    return new Response(new ReadableStream({ start }));
  }
  const limiter = createLimiter({ fetch, ...options });
  const ask = AsyncResource.bind(async (id) => {
    await limiter.fetch(urlOf("model"));
    // Only a field at the top says that a message is a call.
    await limiter.fetch(urlOf("mcp"), message({ id, result: { method: "card" } }));
  });
  const call = async (id) =>
    (await limiter.fetch(urlOf("mcp"), message({ id, method: "tools/call" }))).text();
  return { limiter, call, calls, all };
}

for (const concurrency of [1, 4]) {
  for (const [name, isStreamed, options, isInTask] of [
    ["streamed calls", true],
    ["calls that are answered whole", false],
    ["calls under a verdict", true, { verdict: async () => undefined }],
    ["calls inside tasks", true, {}, true],
  ]) {
    scenario(
      `20 ${name} that each sample a model finish at a cap of ${concurrency}`,
      async (clock) => {
        const { limiter, call, calls, all } = session({ concurrency, ...options }, isStreamed);
        const one = (id) => (isInTask ? limiter.run(() => call(id)) : call(id));
        const texts = await Promise.all(range(20).map(one));
        assert.ok(texts.every((text) => text.trim() === "done"));
        assert.deepEqual([calls.peak, all.peak], [concurrency, concurrency + 1]);
        assert.ok(clock.elapsed < 22_000 / concurrency, `${clock.elapsed}`);
      },
    );
  }
}
