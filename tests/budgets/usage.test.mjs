// The tokens that answers say they have used.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { chat, modelBatch } from "../support/models.mjs";
import { range, scenario } from "../support/scenario.mjs";

const usageOf = (inputTokens, cachedTokens, outputTokens, cacheWriteTokens = 0) => ({
  inputTokens,
  cachedTokens,
  cacheWriteTokens,
  outputTokens,
});
const USED = usageOf(120, 100, 30);
const FILLER = "語 ".repeat(40_000);
const events = (...list) => list.map((it) => `data: ${JSON.stringify(it)}\r\n\r\n`).join("");
/** Bedrock's frames have binary lengths and checksums around each event. */
const frames = (...list) => list.map((it) => `\0\0\0"\xff${JSON.stringify(it)}\x9c"\x01`).join("");

const CHAT = {
  prompt_tokens: 120,
  completion_tokens: 30,
  total_tokens: 150,
  prompt_tokens_details: { cached_tokens: 100 },
};
const RESPONSES = {
  input_tokens: 120,
  input_tokens_details: { cached_tokens: 100 },
  output_tokens: 30,
};
const MESSAGES = { input_tokens: 20, cache_read_input_tokens: 100, cache_creation_input_tokens: 0 };
const GEMINI = {
  promptTokenCount: 120,
  cachedContentTokenCount: 100,
  candidatesTokenCount: 10,
  thoughtsTokenCount: 20,
  totalTokenCount: 150,
  promptTokensDetails: [{ modality: "TEXT", tokenCount: 120 }],
};
const CONVERSE = { inputTokens: 20, cacheReadInputTokens: 100, outputTokens: 30, totalTokens: 150 };
const METRICS = { inputTokenCount: 20, cacheReadInputTokenCount: 100, outputTokenCount: 30 };

const ANSWERS = {
  "OpenAI's chat": JSON.stringify({ choices: [FILLER], usage: CHAT }, null, 2),
  "OpenAI's chat stream": `${events({ text: FILLER, usage: null }, { usage: CHAT })}data: [DONE]\n\n`,
  "OpenAI's responses": JSON.stringify({ output: [FILLER], usage: RESPONSES, metadata: {} }),
  "OpenAI's responses stream": events({ delta: FILLER }, { response: { usage: RESPONSES } }),
  "Anthropic's messages": JSON.stringify({
    content: [{ input: { usage: { output_tokens: 999 } } }],
    usage: { ...MESSAGES, output_tokens: 30 },
  }),
  "Anthropic's stream": events(
    { message: { usage: { ...MESSAGES, output_tokens: 1 } } },
    { text: FILLER },
    { usage: { output_tokens: 30 } },
  ),
  Gemini: JSON.stringify({ candidates: [FILLER], usageMetadata: GEMINI, modelVersion: "m" }),
  "Gemini's stream": events({ usageMetadata: { promptTokenCount: 1 } }, { usageMetadata: GEMINI }),
  "Bedrock's Converse": JSON.stringify({ output: FILLER, usage: CONVERSE }),
  "Bedrock's ConverseStream": frames({ delta: FILLER }, { usage: CONVERSE }),
  "Bedrock's model stream": frames(
    { bytes: btoa('{"generation":"a"}') },
    { bytes: btoa(JSON.stringify({ "amazon-bedrock-invocationMetrics": METRICS })) },
  ),
  "usage that comes first": JSON.stringify({ usage: CHAT, citations: FILLER }),
  "a model that writes of usage": JSON.stringify({
    usage: CHAT,
    text: JSON.stringify({ usage: { prompt_tokens: 999 } }),
  }),
};

function inPieces(text, size) {
  const bytes = new TextEncoder().encode(text);
  const pieces = range(Math.ceil(bytes.length / size)).map((n) =>
    bytes.slice(n * size, (n + 1) * size),
  );
  return new Response(ReadableStream.from(pieces));
}

async function oneAnswer(answer) {
  const limiter = createLimiter({ concurrency: 1, fetch: async () => answer() });
  const worker = async () => (await limiter.fetch("https://api.invalid/", chat())).text();
  const [outcome] = await mapSettled([0], limiter, worker);
  return { ...outcome, total: limiter.stats().usage };
}

for (const [name, body] of Object.entries(ANSWERS)) {
  scenario(
    `usage is read from ${name}, in pieces of any size, and the body is unchanged`,
    async () => {
      for (const size of [97, 5000, 1e6]) {
        const { usage, total, value } = await oneAnswer(() => inPieces(body, size));
        assert.deepEqual([usage, total, value === body], [USED, USED, true]);
      }
    },
  );
}

scenario("usage is read from embeddings, and from Bedrock's headers", async () => {
  const embeddings = () => Response.json({ usage: { prompt_tokens: 8, total_tokens: 8 } });
  assert.deepEqual((await oneAnswer(embeddings)).usage, usageOf(8, 0, 0));
  const headers = {
    "x-amzn-bedrock-input-token-count": "8",
    "x-amzn-bedrock-output-token-count": "3",
  };
  assert.deepEqual((await oneAnswer(() => Response.json({}, { headers }))).usage, usageOf(8, 0, 3));
});

scenario("an answer with no usage, or with nonsense for it, has none", async () => {
  for (const usage of [undefined, null, "heavy", { prompt_tokens: -5 }, { total_tokens: "many" }]) {
    assert.equal("usage" in (await oneAnswer(() => Response.json({ usage }))), false);
  }
});

scenario("an outcome has the usage of every request inside it, on whatever limiter", async () => {
  const { limiter, url } = modelBatch({ outputTokens: 10 });
  const ask = async () => (await limiter.fetch(url, chat({ words: 7 }))).text();
  const outcomes = await mapSettled([1, 3], 2, (count) =>
    Promise.all(range(count).map(() => limiter.run(ask))),
  );
  assert.deepEqual(
    [...outcomes.map(({ usage }) => usage), limiter.stats().usage],
    [usageOf(10, 0, 10), usageOf(30, 0, 30), usageOf(40, 0, 40)],
  );
});

const PASS = {
  type: "message",
  input_tokens: 5,
  cache_creation_input_tokens: 15,
  output_tokens: 10,
};
const BILLED = { input_tokens: 17, output_tokens: 12 };

for (const [name, [body, expected]] of Object.entries({
  "Anthropic's cache writes": [{ usage: PASS }, usageOf(20, 0, 10, 15)],
  "Anthropic's compaction": [
    { usage: { ...PASS, iterations: [{ ...PASS, type: "compaction" }, ...Array(19).fill(PASS)] } },
    usageOf(400, 0, 200, 300),
  ],
  "OpenAI's cache writes": [
    { usage: { ...CHAT, prompt_tokens_details: { cached_tokens: 100, cache_write_tokens: 8 } } },
    usageOf(120, 100, 30, 8),
  ],
  "the results of Gemini's tools": [
    { usageMetadata: { ...GEMINI, toolUsePromptTokenCount: 5000, totalTokenCount: 5150 } },
    usageOf(5120, 100, 30),
  ],
  "Gemini's interactions": [
    {
      usage: {
        total_input_tokens: 120,
        total_cached_tokens: 100,
        total_output_tokens: 10,
        total_thought_tokens: 20,
        total_tokens: 150,
      },
    },
    USED,
  ],
  "Groq's total, and not its last model": [
    { usage: CHAT, usage_breakdown: { models: [{ model: "a", usage: { prompt_tokens: 9 } }] } },
    USED,
  ],
  "Cohere's billed units": [
    { usage: { billed_units: BILLED, tokens: { input_tokens: 215, output_tokens: 12 } } },
    usageOf(17, 0, 12),
  ],
  "Cohere's embeddings": [{ meta: { billed_units: { input_tokens: 2 } } }, usageOf(2, 0, 0)],
  "Ollama's counts": [{ done: true, prompt_eval_count: 26, eval_count: 20 }, usageOf(26, 0, 20)],
})) {
  scenario(`usage has ${name}`, async () => {
    assert.deepEqual((await oneAnswer(() => Response.json(body))).usage, expected);
  });
}

scenario("a later event of a stream does not take back what an earlier one stated", async () => {
  const body = events({ usage: CHAT }, { usage: { prompt_tokens: 0, completion_tokens: 2 } });
  assert.deepEqual((await oneAnswer(() => inPieces(body, 100))).usage, USED);
});

scenario("reportUsage adds to what the attempt's answers have said", async () => {
  const { limiter, url } = modelBatch({ outputTokens: 10 }, { budget: { limit: 1e6 } });
  const [{ usage }] = await mapSettled([0], limiter, async (_item, _index, call) => {
    await (await call.fetch(url, chat({ words: 7 }))).text();
    call.reportUsage({ inputTokens: 7, cacheWriteTokens: 3, outputTokens: 2 });
    call.reportUsage(1);
    assert.throws(() => call.reportUsage({ input: 7 }), /unknown option "input"/);
    for (const bad of [-1, Number.NaN, Infinity, "7"]) assert.throws(() => call.reportUsage(bad));
  });
  const { usage: total, spent } = limiter.stats();
  assert.deepEqual([usage, total, spent], [usageOf(17, 0, 13, 3), usageOf(17, 0, 13, 3), 30]);
});

scenario("a report that comes after its task has ended still counts", async () => {
  const limiter = createLimiter({ concurrency: 1, budget: { limit: 1000 } });
  const call = await limiter.run((call) => call);
  call.reportUsage(400);
  await limiter.run(() => {});
  assert.equal(limiter.stats().spent, 400);
});
