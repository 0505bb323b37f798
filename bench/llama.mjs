// The README's batch against llama.cpp, which is killed while it is answering and started again.

import { setTimeout as sleep } from "node:timers/promises";
import OpenAI from "openai";
import pMap from "p-map";
import { createLimiter, mapSettled } from "paceline";
import { needLlama } from "../scripts/setup.mjs";
import { startProgram } from "./pacing/program.mjs";

const [COUNT, CAP, TOKENS] = [24, 4, 24];
/** The server is killed once it has written so many tokens more, which is in mid-answer. */
const KILL_AFTER = 2.5 * CAP * TOKENS;
const DOWN_FOR = 5000;

const model = needLlama();
const server = await startProgram("llama-server", (port) => ({
  args: ["-m", model, "--port", port, "--parallel", CAP, "-c", 2048, "-t", 1, "--ignore-eos"],
  files: {},
  stdio: "ignore",
}));
const options = { baseURL: `${server.url}v1`, apiKey: "unused" };
const items = Array.from({ length: COUNT }, (_, index) => `Tell a story about ${index} foxes.`);

/** Whether the answer was whole. */
async function ask(openai, content, stream, signal) {
  const request = { model: "m", max_tokens: TOKENS, messages: [{ role: "user", content }], stream };
  const answer = await openai.chat.completions.create(request, { signal });
  if (!stream) return answer.choices[0].finish_reason === "length";
  let isWhole = false;
  for await (const { choices } of answer) isWhole ||= choices[0]?.finish_reason === "length";
  return isWhole;
}

const CLIENTS = {
  async paceline(stream) {
    const limiter = createLimiter({ concurrency: CAP, idempotent: true });
    const openai = new OpenAI({ ...options, fetch: limiter.fetch, timeout: 2e9 });
    const worker = (item, _index, { signal }) => ask(openai, item, stream, signal);
    const outcomes = await mapSettled(items, limiter, worker, { idempotent: true });
    return outcomes.map(({ ok, value }) => ok && value);
  },
  "p-map, with the SDK's retries"(stream) {
    const openai = new OpenAI(options);
    return pMap(items, (item) => ask(openai, item, stream).catch(() => false), {
      concurrency: CAP,
    });
  },
};

async function untilHealthy() {
  while (!(await fetch(`${server.url}health`)).ok) await sleep(100);
}

/** Gives how many answers it was writing. */
async function killInMidAnswer() {
  const written = new Map();
  for (;;) {
    const slots = await (await fetch(`${server.url}slots`)).json();
    const busy = slots.filter((slot) => slot.is_processing);
    for (const slot of busy) written.set(slot.id_task, [slot.next_token].flat()[0].n_decoded);
    const open = busy.filter(({ id_task }) => written.get(id_task) > 1).length;
    if (open > 0 && [...written.values()].reduce((a, b) => a + b) >= KILL_AFTER) {
      await server.stop("SIGKILL");
      await sleep(DOWN_FOR);
      await server.start();
      return open;
    }
    await sleep(20);
  }
}

const rows = [];
for (const stream of [true, false]) {
  for (const [client, run] of Object.entries(CLIENTS)) {
    await untilHealthy();
    const [wholes, cut] = await Promise.all([run(stream), killInMidAnswer()]);
    const lost = wholes.filter((isWhole) => !isWhole).length;
    rows.push({ client, stream, "answers cut": cut, [`lost of ${COUNT}`]: lost });
  }
}
await server.close();
console.table(rows);
