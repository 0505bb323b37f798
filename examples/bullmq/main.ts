// 500 jobs, and an account that runs out of credit after 50 of them and is topped up 3 s later.
import { setTimeout as sleep } from "node:timers/promises";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import OpenAI from "openai";
import { createLimiter } from "paceline";
import { mockVendor } from "paceline/testing";
import { pacedWorker } from "./worker.ts";

const JOBS = 500;

const vendor = mockVendor({ dialect: "openai", latency: 20, quota: 50 });
const limiter = createLimiter({ concurrency: 16, fetch: vendor.fetch });
const baseURL = `${vendor.url}/v1`;
const openai = new OpenAI({ apiKey: "none", baseURL, fetch: limiter.fetch, maxRetries: 0 });

const url = process.env.REDIS_URL ?? "redis://127.0.0.1:6379";
const connection = new Redis(url, { maxRetriesPerRequest: null });
const queue = new Queue<string>(`summaries-${process.pid}`, { connection });
await queue.addBulk(Array.from({ length: JOBS }, (_, n) => ({ name: "ask", data: `Text ${n}` })));

const worker = pacedWorker(queue, connection, limiter, async ({ data }) => {
  const messages = [{ role: "user" as const, content: data }];
  const { choices } = await openai.chat.completions.create({ model: "gpt-5", messages });
  return choices[0]?.message.content;
});

while (vendor.count(429) === 0) await sleep(50);
await sleep(3000);
console.log(`paused for ${Math.round((await queue.getRateLimitTtl()) / 1000)} s more`);
vendor.configure({ quota: undefined });

while ((await queue.getJobCountByTypes("completed", "failed")) < JOBS) await sleep(200);
const { completed, failed } = await queue.getJobCounts();
console.log(`${completed} completed, ${failed} failed, ${vendor.count(429)} calls refused`);

await worker.close();
await queue.obliterate();
await queue.close();
await connection.quit();
