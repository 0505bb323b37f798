// Has one model answer questions and another grade the answers, under a cap in dollars. A grade that
// does not fit its schema is asked for again, and the answer that it grades is not.
import { parseArgs } from "node:util";
import OpenAI from "openai";
import { createLimiter, mapSettled } from "paceline";
import { fileCheckpoint, progressBar } from "paceline/node";
import { startModels } from "./services.ts";

const { values: flags } = parseArgs({
  options: {
    checkpoint: { type: "string", default: "eval.jsonl" },
    dollars: { type: "string", default: "1" },
    verbose: { type: "boolean" },
  },
});

const questions = Array.from({ length: 100 }, (_, id) => `Question ${id}: what is ${id} squared?`);

const server = await startModels((line) => flags.verbose && console.log(line));
const limiter = createLimiter({
  concurrency: 8,
  budget: {
    limit: Number(flags.dollars),
    price: ({ inputTokens, outputTokens }) => (3 * inputTokens + 15 * outputTokens) / 1e6,
  },
});
const openai = new OpenAI({
  apiKey: "unused",
  baseURL: server.url,
  fetch: limiter.fetch,
  timeout: 2e9,
});

async function ask(model: string, content: string, signal: AbortSignal): Promise<string> {
  const request = { model, max_tokens: 50, messages: [{ role: "user" as const, content }] };
  const { choices } = await openai.chat.completions.create(request, { signal });
  return choices[0]?.message.content ?? "";
}

function scoreOf(text: string): number {
  const { score } = JSON.parse(text) as { score?: unknown };
  if (typeof score !== "number") throw new SyntaxError("the grade has no score");
  return score;
}

const outcomes = await mapSettled(
  questions,
  limiter,
  async (question, _index, { step }) => {
    const answer = await step("answer", ({ signal }) => ask("candidate", question, signal));
    const prompt = `Grade this as {"score": 1 to 5}.\n${question}\n${answer}`;
    return step("grade", async ({ signal }) => scoreOf(await ask("judge", prompt, signal)), {
      idempotent: true,
      verdict: (error) => (error instanceof SyntaxError ? "transient" : undefined),
    });
  },
  {
    checkpoint: fileCheckpoint(flags.checkpoint),
    job: "squares",
    key: (question) => question,
    onProgress: progressBar(),
  },
).finally(server.close);

const graded = outcomes.filter(({ ok }) => ok).length;
console.log(
  `${graded} of ${questions.length} graded; $${limiter.stats().spent.toFixed(4)} just now.`,
);
