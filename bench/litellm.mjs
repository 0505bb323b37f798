// Batches through the openai SDK and LiteLLM's proxy, under each kind of limit that a key can have.
//
// npm run bench -- litellm            every race, side by side
// npm run bench -- litellm tokens     those that are named

import OpenAI from "openai";
import { mockVendor } from "paceline/testing";
import { MODEL, newKey, startLitellm } from "./pacing/litellm.mjs";
import { runRaces } from "./pacing/race.mjs";

/** A key's window opens with its first request, and its counts are cleared when that ends. */
const WINDOW = 60_000;

const PROMPT = "word ".repeat(297);
const [MAX_TOKENS, OUTPUT_TOKENS] = [400, 200];
/** The proxy reserves this at arrival, and settles to the answer's usage when it has that. */
const RESERVED = Math.floor(PROMPT.length / 4) + MAX_TOKENS;

const vendor = mockVendor({ outputTokens: OUTPUT_TOKENS, record: false });
// One proxy serves every client, each with a key of its own, as it is slow to start.
const proxy = await startLitellm((await vendor.listen()).url);

/** The key travels as the URL's fragment, since a race gives each client only a URL. */
function request(fetch, url, signal, { keepsRetries = false } = {}) {
  const [baseURL, apiKey] = url.split("#");
  const openai = new OpenAI({ baseURL, apiKey, fetch, ...(!keepsRetries && { maxRetries: 0 }) });
  const messages = [{ role: "user", content: PROMPT }];
  return openai.chat.completions.create(
    { model: MODEL, messages, max_tokens: MAX_TOKENS },
    { signal },
  );
}

const keyWith = (limit, amount) => `${proxy.url}v1#${newKey(limit, amount)}`;

// This also loads what the proxy imports on its first request, before any clock is running.
const { usage } = await request(fetch, keyWith("rpm_limit", 1));

const race = (title, limit, amount) => ({
  title: `LiteLLM, ${amount} ${title}`,
  cap: 32,
  latency: 3000,
  request,
  start(latency) {
    vendor.configure({ latency });
    return { url: keyWith(limit, amount), close() {} };
  },
});

/** A `patience` that stops them at about three minutes. */
const inWindows = (perWindow) => ({
  admitsAt: (n) => Math.floor(n / perWindow) * WINDOW,
  patience: 1.5,
});

const TOKENS = 30_000;

await runRaces(
  {
    requests: { ...race("requests a minute", "rpm_limit", 60), count: 150, ...inWindows(60) },
    tokens: {
      ...race("tokens a minute", "tpm_limit", TOKENS),
      count: 150,
      // The last call of a window needs room for its reservation, once the others have settled.
      ...inWindows(Math.floor((TOKENS - RESERVED) / usage.total_tokens) + 1),
    },
    "in-flight": {
      ...race("calls in flight", "max_parallel_requests", 8),
      count: 160,
      workers: 8,
      patience: 3,
    },
  },
  ["paceline, limiter.fetch", "paceline, thrown errors", "p-map + p-retry"],
  { together: true, close: proxy.close },
);
