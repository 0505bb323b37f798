import assert from "node:assert/strict";
import { createLimiter } from "paceline";
import { range, scenario, sleep } from "../support/scenario.mjs";

const OUTPUT = 'data: {"choices":[{"delta":{"content":"x"}}]}\n\n';
const REFUSAL = 'data: {"error":{"type":"rate_limit_error"}}\n\n';

async function* refusedMidway() {
  yield Buffer.from(OUTPUT);
  await sleep(10);
  yield Buffer.from(REFUSAL);
}

scenario(
  "streams that are refused midway, beside calls sent with them, break nothing",
  async () => {
    let sent = 0;
    const fetch = async () => {
      const number = sent++;
      if (number < 2) return sleep(20 + 20 * number).then(() => new Response("", { status: 429 }));
      await sleep(25);
      const headers = { "content-type": "text/event-stream" };
      return new Response(ReadableStream.from(refusedMidway()), { headers });
    };
    const limiter = createLimiter({ concurrency: 8, fetch, maxAttempts: 1 });
    const post = async () => {
      const init = { method: "POST", body: "{}" };
      return (await limiter.fetch("https://example.com/v1/chat/completions", init)).text();
    };
    const texts = await Promise.all(range(8).map(post));
    assert.deepEqual(texts, ["", "", ...Array(6).fill(OUTPUT + REFUSAL)]);
  },
);
