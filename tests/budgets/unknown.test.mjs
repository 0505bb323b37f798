// Costs that a request does not bound, and usage that an answer does not state.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { chat } from "../support/models.mjs";
import {
  assertWithin,
  failure,
  gauge,
  never,
  range,
  scenario,
  sleep,
} from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";

const ORIGIN = "https://api.invalid";
const post = (body) => ({ method: "POST", body: JSON.stringify(body) });
const messages = [{ role: "user", content: "Hello" }];
const plain = { model: "m", max_tokens: 100, messages };
const withPart = (part) => ({ ...plain, messages: [{ role: "user", content: [part] }] });
const SCHEMA = { type: "object", properties: { file_id: { type: "string" } } };

/** How many of 40 such requests start at once, and in each round after that. */
async function waves(body, path = "/v1/messages") {
  const server = gauge();
  const usage = { input_tokens: 10, output_tokens: 10 };
  const fetch = () => server.work(100).then(() => Response.json({ usage }));
  const limiter = createLimiter({ concurrency: 16, fetch, budget: { limit: 1e7 } });
  await Promise.all(range(40).map(() => limiter.fetch(ORIGIN + path, post(body))));
  return [...Map.groupBy(server.starts, (it) => it).values()].map(({ length }) => length);
}

for (const [name, body] of Object.entries({
  "no output limit": { model: "m", messages },
  "a field that is new to us": { ...plain, knowledge_base: "kb-1" },
  "a flag that is new to us": { ...plain, enable_search: true },
  "a tool that is only an empty object": { ...plain, tools: [{ urlContext: {} }] },
  "a tool of the provider's": { ...plain, tools: [{ type: "mcp_toolset" }] },
  "a PDF by its URL": withPart({ type: "document", source: { type: "url", url: ORIGIN } }),
  "a picture": withPart({ type: "image_url", image_url: { url: ORIGIN } }),
  "a stored prompt": { ...plain, prompt: { id: "pmpt_1" } },
  "a list of prompts": { model: "m", max_tokens: 100, prompt: ["a", "b"] },
  "nothing that we know": { job: 7 },
})) {
  scenario(`requests with ${name} start one at a time, and double`, async () => {
    assert.deepEqual(await waves(body), [1, 2, 4, 8, 16, 9]);
  });
}

for (const [name, [body, path]] of Object.entries({
  "settings, and fields that are null": [{ ...plain, top_p: 1, metadata: { a: 1 }, x: null }],
  "functions of their own": [
    {
      ...withPart({ type: "tool_use", id: "1", name: "f", input: { file_id: "a", type: "b" } }),
      tools: [{ type: "function", function: { name: "f", parameters: SCHEMA } }],
      response_format: { type: "json_schema", json_schema: { schema: SCHEMA } },
    },
  ],
  "Gemini's text": [
    { contents: [{ parts: [{ text: "a" }] }], generationConfig: { maxOutputTokens: 9, topK: 1 } },
    "/v1beta/models/m:generateContent",
  ],
  "Ollama's limit": [{ model: "m", messages, options: { num_predict: 9 } }, "/api/chat"],
  "text to embed": [{ model: "m", input: ["a", "b"], encoding_format: "base64" }, "/v1/embeddings"],
})) {
  scenario(`requests with ${name} start at the full cap`, async () => {
    assert.deepEqual(await waves(body, path), [16, 16, 8]);
  });
}

const cheap = () =>
  sleep(100).then(() => Response.json({ usage: { input_tokens: 10, output_tokens: 90 } }));
const reporting = (tokens) => (_item, _index, call) =>
  sleep(100).then(() => call.reportUsage(tokens));

scenario("a batch of cheap tasks does not vouch for the next batch", async () => {
  const limiter = createLimiter({ concurrency: 64, budget: { limit: 12_000 } });
  await mapSettled(range(200), limiter, reporting(1));
  await mapSettled(range(200), limiter, reporting(2000));
  assert.equal(limiter.stats().spent, 10_200);
});

scenario("tasks inside a task start one at a time too", async () => {
  const limiter = createLimiter({ concurrency: 64, budget: { limit: 10_000 } });
  await limiter.run(() => mapSettled(range(200), limiter, reporting(2000)));
  assert.equal(limiter.stats().spent, 10_000);
});

for (const [name, both] of Object.entries({
  after: (prompt, other) => prompt().then(other),
  before: (prompt, other) => other().then(prompt),
  beside: (prompt, other) => Promise.all([prompt(), other()]),
})) {
  scenario(
    `tasks that use a second client ${name} a plain prompt end under the limit`,
    async () => {
      const limiter = createLimiter({ concurrency: 64, fetch: cheap, budget: { limit: 10_000 } });
      await mapSettled(range(200), limiter, async (_item, _index, call) => {
        await both(
          () => call.fetch(ORIGIN, post(plain)),
          () => sleep(100),
        );
        call.reportUsage(2000);
      });
      assert.equal(limiter.stats().spent, 4 * 2100);
    },
  );
}

scenario(
  "a task that is cut off between its prompt and its report is charged for both",
  async () => {
    const limiter = createLimiter({ concurrency: 1, fetch: cheap, budget: { limit: 10_000 } });
    async function worker(item, _index, call) {
      await call.fetch(ORIGIN, post(plain));
      await sleep(item, call.signal);
      call.reportUsage(2000);
    }
    await mapSettled([1, 5000], limiter, worker, { timeout: 1000 });
    assert.equal(limiter.stats().spent, 2 * 2100);
  },
);

scenario("a first task that waits for the second is joined by it after a minute", async (clock) => {
  const { promise, resolve } = Promise.withResolvers();
  const options = { concurrency: 2, budget: { limit: 100 } };
  assert.deepEqual(
    lostOf(await mapSettled([0, 1], options, (it) => (it ? resolve() : promise))),
    [],
  );
  assertWithin(clock.elapsed, 60_000, 61_000);
});

for (const [name, inner] of Object.entries({
  request: (limiter) => limiter.fetch(ORIGIN, chat({ max_tokens: 3000 })),
  task: (limiter) => limiter.run((call) => call.reportUsage(100), { cost: 600 }),
})) {
  scenario(
    `a ${name} that needs more than its task's cost does not wait for tasks that wait for it`,
    async (clock) => {
      const limiter = createLimiter({ concurrency: 64, fetch: cheap, budget: { limit: 20_000 } });
      const lock = createLimiter({ concurrency: 1 });
      const worker = () => lock.run(() => inner(limiter));
      assert.deepEqual(lostOf(await mapSettled(range(50), limiter, worker, { cost: 500 })), []);
      assertWithin(clock.elapsed, 0, 6000);
    },
  );
}

scenario("a nested call does not take what a task like its own has reserved", async () => {
  const limiter = createLimiter({ concurrency: 4, budget: { limit: 1000 } });
  const worker = (item) => (item ? limiter.run(() => {}, { cost: 800 }) : sleep(1000));
  const [, { reason }] = await mapSettled([0, 1], limiter, worker, { cost: 300 });
  assert.deepEqual([reason.code, limiter.stats().spent], ["BUDGET", 300]);
});

for (const [name, [enter, within]] of Object.entries({
  "with no pause": [(_lock, ask) => ask(), 5000],
  "behind a lock too": [(lock, ask) => lock.run(ask), 65_000],
})) {
  scenario(
    `tasks whose cost is far too low spend the budget to its end, ${name}`,
    async (clock) => {
      const usage = { input_tokens: 10, output_tokens: 2990 };
      const fetch = () => sleep(100).then(() => Response.json({ usage }));
      const limiter = createLimiter({ concurrency: 64, fetch, budget: { limit: 61_000 } });
      const lock = createLimiter({ concurrency: 1 });
      const ask = () => limiter.fetch(ORIGIN, post({ ...plain, max_tokens: 3000 }));
      await mapSettled(range(200), limiter, () => enter(lock, ask), { cost: 500 });
      assert.equal(limiter.stats().spent, 60_000);
      assertWithin(clock.elapsed, 0, within);
    },
  );
}

scenario("a request that unrelated tasks leave no room for fails after a minute", async (clock) => {
  const limiter = createLimiter({ concurrency: 4, budget: { limit: 1000 }, timeout: 120_000 });
  const holder = limiter.run(never, { cost: 1000 }).catch(() => {});
  await sleep(1);
  await assert.rejects(limiter.fetch(ORIGIN, post(plain)), { code: "BUDGET" });
  assertWithin(clock.elapsed, 60_000, 61_000);
  await holder;
});

/** What one request is charged, and what `price` is shown last. */
async function charged(answer, body, path = "/v1/chat/completions", amount = undefined) {
  let shown;
  const price = (used) => {
    shown = used;
    return amount ?? used.inputTokens + used.outputTokens;
  };
  const limiter = createLimiter({ concurrency: 1, fetch: answer, budget: { limit: 1e9, price } });
  const text = await (await limiter.fetch(ORIGIN + path, post(body))).text();
  await sleep(1);
  return { spent: limiter.stats().spent, text, shown };
}

const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
const word = (content) =>
  event({ id: "x".repeat(200), choices: [{ index: 0, delta: { content } }] });
const FINISH = `${event({ choices: [{ delta: {}, finish_reason: "stop" }] })}data: [DONE]\n\n`;

function streamOf(text) {
  const bytes = new TextEncoder().encode(text);
  const pieces = range(Math.ceil(bytes.length / 999)).map((n) =>
    bytes.slice(n * 999, n * 999 + 999),
  );
  const headers = { "content-type": "text/event-stream" };
  return async () => new Response(ReadableStream.from(pieces), { headers });
}

for (const [name, text] of Object.entries({
  "a token in each event": word("語").repeat(5000) + FINISH,
  "most of its text in the middle":
    word("abcd").repeat(200) + word("abcd".repeat(4600)) + word("abcd").repeat(200) + FINISH,
  "zeros for usage":
    word("a").repeat(5000) + event({ usage: { prompt_tokens: 0, completion_tokens: 0 } }) + FINISH,
  "only its opening count":
    event({ usage: { prompt_tokens: 9, completion_tokens: 1 } }) + word("a").repeat(5000) + FINISH,
})) {
  scenario(`a stream with ${name} is charged the 5,000 tokens that went by`, async () => {
    const result = await charged(streamOf(text), { model: "m", messages, stream: true });
    assertWithin(result.spent, 5000, 5030);
    assert.ok(result.text === text);
  });
}

for (const [asked, least, most] of [
  [{ max_tokens: 900, reasoning_effort: "low" }, 900, 950],
  [{ max_tokens: 900, reasoning: { effort: "low" } }, 900, 950],
  [{ max_tokens: 900, think: true }, 900, 950],
  [{ max_tokens: 900, thinking: { type: "disabled" } }, 1, 50],
  [{ max_completion_tokens: 900 }, 900, 950],
  [{ max_tokens: 900, reasoning_effort: "none" }, 1, 50],
  [{ max_tokens: 900, reasoning_effort: null }, 1, 50],
]) {
  scenario(
    `a stream of one word and no usage for ${JSON.stringify(asked)} costs ${least} or so`,
    async () => {
      const body = { model: "m", messages, stream: true, ...asked };
      assertWithin((await charged(streamOf(word("a") + FINISH), body)).spent, least, most);
    },
  );
}

scenario(
  "one stream that hides its reasoning and has no limit is the last of its kind",
  async () => {
    let sent = 0;
    const fetch = (_url, { body }) => {
      sent++;
      const usage = { prompt_tokens: 9, completion_tokens: 30_000 };
      return streamOf(
        word("a") + (body.includes("include_usage") ? event({ usage }) : "") + FINISH,
      )();
    };
    const limiter = createLimiter({ concurrency: 16, fetch, budget: { limit: 1e7 } });
    const run = (more, paceline) => {
      const body = { model: "m", messages, stream: true, reasoning_effort: "high", ...more };
      const ask = () => limiter.fetch(`${ORIGIN}/v1/chat/completions`, { ...post(body), paceline });
      return mapSettled(range(40), limiter, async () => (await ask()).text());
    };
    const [first, { reason }] = await run();
    assert.deepEqual([first.ok, reason.code, sent], [true, "BUDGET", 1]);
    assert.match(reason.message, /include_usage/);
    assert.deepEqual(lostOf(await run({ stream_options: { include_usage: true } })), []);
    assert.deepEqual(lostOf(await run({ max_completion_tokens: 900 })), []);
    assert.deepEqual(lostOf(await run({}, { cost: 900 })), []);
  },
);

scenario("a job for OpenAI's Batch API is sent only with a cost, and is charged that", async () => {
  const sent = [];
  const fetch = async (url) => {
    sent.push(new URL(url).pathname);
    return Response.json({ id: "1", usage: { input_tokens: 0, output_tokens: 0 } });
  };
  const limiter = createLimiter({ concurrency: 1, fetch, budget: { limit: 1e6 } });
  await limiter.fetch(`${ORIGIN}/v1/files`, { method: "POST", body: "--a file of prompts" });
  const job = { input_file_id: "1", endpoint: "/v1/chat/completions", completion_window: "24h" };
  const create = async () => (await limiter.fetch(`${ORIGIN}/v1/batches`, post(job))).text();
  assert.match((await failure(create())).message, /give it a cost/);
  await limiter.with({ cost: 600_000 }, create);
  assert.equal((await failure(limiter.with({ cost: 600_000 }, create))).code, "BUDGET");
  assert.deepEqual([sent, limiter.stats().spent], [["/v1/files", "/v1/batches"], 600_000]);
  limiter.configure({ budget: undefined });
  await create();
});

scenario("a price for each call is charged whole for a stream with no usage", async () => {
  assert.equal((await charged(streamOf(word("a") + FINISH), plain, undefined, 3)).spent, 3);
});

scenario("a long answer with no usage and no limit is charged by its length", async () => {
  const answer = async () =>
    Response.json({ choices: [{ message: { content: "abcd".repeat(3e4) } }] });
  assertWithin((await charged(answer, { model: "m", messages })).spent, 30_000, 30_100);
});

scenario("usage that is missing, malformed or absurd is charged as the output limit", async () => {
  const counts = [0, -5, "many", null, 1e300, {}].map((it) => ({
    prompt_tokens: it,
    completion_tokens: it,
  }));
  for (const usage of [undefined, [], ...counts, { prompt_tokens: 9, completion_tokens: -5 }]) {
    assertWithin((await charged(async () => Response.json({ usage }), plain)).spent, 109, 130);
  }
});

scenario("an error in place of an answer costs only what it states", async () => {
  const error = event({ error: { code: "invalid_prompt", type: "invalid_request_error" } });
  assert.equal((await charged(streamOf(error), plain)).spent, 0);
});

scenario("moderation has no output, and a batch of messages has that of them all", async () => {
  const answer = async () => Response.json({ id: "1" });
  assertWithin((await charged(answer, { model: "m", input: "a" }, "/v1/moderations")).spent, 1, 10);
  const requests = range(10).map((it) => ({ custom_id: `${it}`, params: plain }));
  const { spent, shown } = await charged(answer, { requests }, "/v1/messages/batches");
  assertWithin(spent, 1300, 1400);
  assert.equal(shown.model, "m");
});

scenario("price is given a Bedrock model's name as its user wrote it", async () => {
  const answer = async () => Response.json({ usage: { inputTokens: 1, outputTokens: 2 } });
  const { shown } = await charged(answer, { messages }, "/model/profile%2Fclaude-v1%3A0/converse");
  assert.equal(shown.model, "profile/claude-v1:0");
});

scenario("a reservation allows for all its input being written to a cache", async () => {
  const usage = { input_tokens: 0, cache_creation_input_tokens: 550, output_tokens: 0 };
  const fetch = () => sleep(100).then(() => Response.json({ usage }));
  const price = ({ inputTokens, cacheWriteTokens }) => inputTokens + cacheWriteTokens;
  const limiter = createLimiter({ concurrency: 64, fetch, budget: { limit: 20_000, price } });
  await mapSettled(range(99), limiter, () => limiter.fetch(ORIGIN, chat({ max_tokens: 1 })));
  assert.equal(limiter.stats().spent, 19_800);
});
