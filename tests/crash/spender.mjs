// A checkpointed batch under a budget, for a test to kill. Each item makes three requests.
import { createLimiter, mapSettled } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { chat } from "../support/models.mjs";

const [path, url, concurrency, limit] = process.argv.slice(2);
const limiter = createLimiter({ concurrency: Number(concurrency) });

async function worker() {
  for (const _ of [1, 2, 3]) await (await limiter.fetch(url, chat({ max_tokens: 200 }))).text();
}

const budget = { limit: Number(limit) };
const options = { checkpoint: fileCheckpoint(path), job: "spend", key: String, budget };
await mapSettled([...Array(5000).keys()], limiter, worker, options);
