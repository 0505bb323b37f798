import assert from "node:assert/strict";
import { createAnthropic } from "@ai-sdk/anthropic";
import Anthropic from "@anthropic-ai/sdk";
import { generateText } from "ai";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { range, scenario, tally } from "../support/scenario.mjs";

const [COUNT, CAP, MINUTE] = [600, 64, 60_000];
const MODEL = "claude-sonnet-4-6";
const LIMITS = { requests: 1000, inputTokens: 450_000, outputTokens: 100_000 };

const MIXES = {
  output: { words: 200, outputTokens: [500, 1500] },
  input: { words: 5000, outputTokens: [50, 150] },
};

/** Half a second to the first token, and then 50 a second. */
const latency = ({ outputTokens }) => 500 + 20 * outputTokens;

const CLIENTS = {
  // It asks for the model's whole output limit, unless told otherwise.
  ai(settings) {
    const model = createAnthropic(settings)(MODEL);
    return (prompt) => generateText({ model, prompt });
  },
  "@anthropic-ai/sdk"(settings) {
    const { messages } = new Anthropic(settings);
    return (content) =>
      messages.create({ model: MODEL, max_tokens: 8192, messages: [{ role: "user", content }] });
  },
};

/**
 * Each bucket starts full, and the last call starts once the slowest has refilled by the rest. A
 * client that runs the output bucket into debt can do a little better.
 */
function idealTime(served) {
  const total = (amountOf) => served.reduce((sum, request) => sum + amountOf(request), 0);
  const refills = Object.entries(LIMITS).map(
    ([unit, limit]) => (total((request) => request[unit] ?? 1) / limit - 1) * MINUTE,
  );
  return Math.max(total(latency) / CAP, Math.max(...refills) + total(latency) / served.length);
}

for (const [client, connect] of Object.entries(CLIENTS)) {
  for (const [binding, { words, outputTokens }] of Object.entries(MIXES)) {
    const name = `through ${client}, 600 items bound by ${binding} take at most 1.15x the ideal time`;
    scenario(name, async (clock) => {
      const limits = Object.entries(LIMITS).map(([unit, limit]) => ({
        [unit]: limit,
        per: MINUTE,
        perModel: true,
      }));
      const vendor = mockVendor({ dialect: "anthropic", limits, outputTokens, latency });
      const limiter = createLimiter({ concurrency: CAP, fetch: vendor.fetch });
      const ask = connect({ apiKey: "test-key", baseURL: vendor.url, fetch: limiter.fetch });

      const outcomes = await mapSettled(range(COUNT), limiter, (item) =>
        ask(`Item ${item}: ${"word ".repeat(words)}`),
      );

      const served = vendor.requests.filter(({ status }) => status === 200);
      const ratio = clock.elapsed / idealTime(served);
      const figures = `${ratio.toFixed(2)}x the ideal time, with ${vendor.count(429)} refusals`;
      assert.deepEqual([tally(outcomes), served.length], [{ fulfilled: COUNT }, COUNT]);
      assert.ok(ratio <= 1.15, figures);
    });
  }
}
