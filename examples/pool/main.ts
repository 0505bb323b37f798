// One batch over two Azure-style deployments, with a standby on another provider. A second into it
// both deployments go down for eight seconds. Once that is plainly no blip, the standby works
// until one is back.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText } from "ai";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";

const outages = [{ from: 1_000, to: 9_000, fault: 502 }];

function deployment(region: string, requests: number) {
  const { fetch } = mockVendor({ limits: [{ requests }], outages, latency: 100 });
  const baseURL = `https://${region}.example.com/openai/deployments/gpt-4o`;
  return createOpenAI({ baseURL, apiKey: `key of ${region}`, fetch }).chat("gpt-4o");
}

const claude = createAnthropic({
  apiKey: "key of the standby",
  fetch: mockVendor({ limits: [{ requests: 20 }], dialect: "anthropic", latency: 100 }).fetch,
});

const limiter = createLimiter({
  concurrency: 16,
  idempotent: true,
  pool: [
    { name: "east", model: deployment("east", 40) },
    { name: "west", model: deployment("west", 20) },
    { name: "claude", model: claude("claude-sonnet-4-6"), standby: true },
  ],
});

const prompts = Array.from({ length: 300 }, (_, ticket) => `Summarise ticket ${ticket}`);
const outcomes = await mapSettled(prompts, limiter, (prompt, _index, { member, signal }) =>
  // The limiter does the retrying, so that a retry can go to another member.
  generateText({ model: member.model, prompt, abortSignal: signal, maxRetries: 0 }),
);

console.log(`${outcomes.filter(({ ok }) => ok).length} of ${prompts.length} done`);
for (const { name, served, throttled, failed } of limiter.stats().members!) {
  console.log(`${name}: ${served} served, ${throttled} refused, ${failed} failed`);
}
