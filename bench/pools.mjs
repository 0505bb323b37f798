// One batch over three servers of unequal limits, on loopback. The clients run side by side, each
// with servers of its own, as they mostly wait.
import { setTimeout as sleep } from "node:timers/promises";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText } from "ai";
import { createFallback } from "ai-fallback";
import OpenAI from "openai";
import pMap from "p-map";
import pRetry from "p-retry";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";

const RATES = [3, 6, 12];
const [COUNT, CAP, LATENCY, KILLED_AT] = [840, 32, 300, 15_000];
const ITEMS = Array.from({ length: COUNT }, (_, item) => item);
const CHAT = { model: "m", messages: [{ role: "user", content: "Hello" }] };

const sdk = (baseURL, more) => new OpenAI({ baseURL, apiKey: "unused", ...more });

function viaPool(stream) {
  return async (urls) => {
    const pool = urls.map((url, n) => ({ name: `${n}`, url }));
    const limiter = createLimiter({ concurrency: CAP, pool });
    const { completions } = sdk(urls[0], { fetch: limiter.fetch }).chat;
    const ask = async () => {
      const answer = await completions.create({ ...CHAT, stream });
      return stream ? Array.fromAsync(answer) : answer;
    };
    const outcomes = await mapSettled(ITEMS, limiter, ask, { idempotent: true });
    return outcomes.filter(({ ok }) => !ok).length;
  };
}

async function lostBy(send) {
  const isLost = () =>
    send().then(
      () => false,
      () => true,
    );
  return (await pMap(ITEMS, isLost, { concurrency: CAP })).filter(Boolean).length;
}

/** Each resolves with the number of items that it lost. */
const CLIENTS = {
  "paceline, openai SDK": viaPool(false),
  "paceline, openai SDK, streaming": viaPool(true),
  "round robin + p-retry"(urls) {
    const clients = urls.map((url) => sdk(url, { maxRetries: 0 }));
    let turn = 0;
    return lostBy(() => pRetry(() => clients[turn++ % urls.length].chat.completions.create(CHAT)));
  },
  // A wrapper remembers which model failed, so one that calls share would give up on all at once.
  "ai-fallback"(urls) {
    const models = urls.map((baseURL) => createOpenAI({ baseURL, apiKey: "unused" }).chat("m"));
    return lostBy(() => generateText({ model: createFallback({ models }), prompt: "Hello" }));
  },
};

/** Each bucket starts with a second's worth. */
function idealTime(kills) {
  const all = RATES.reduce((sum, rate) => sum + rate);
  const early = kills ? (RATES[1] * KILLED_AT) / 1000 : 0;
  return (1000 * (COUNT - all - early)) / (all - (kills ? RATES[1] : 0)) + LATENCY;
}

async function race(name, kills) {
  const options = { latency: LATENCY, refusalLatency: 10, dialect: "retry-after", record: false };
  const vendors = RATES.map((requests) => mockVendor({ ...options, limits: [{ requests }] }));
  const servers = await Promise.all(vendors.map((vendor) => vendor.listen()));
  if (kills) void sleep(KILLED_AT).then(servers[1].close);
  const startedAt = performance.now();
  const lost = await CLIENTS[name](servers.map(({ url }) => `${url}/v1`));
  const share = ((1 - lost / COUNT) * idealTime(kills)) / (performance.now() - startedAt);
  const refused = vendors.reduce((sum, vendor) => sum + vendor.count(429), 0);
  const servedBy = kills ? "one killed" : "three";
  return `| ${[servedBy, name, share.toFixed(2), refused, lost].join(" | ")} |`;
}

console.log(`Node ${process.versions.node}, ${COUNT} calls, servers of ${RATES} a second\n`);
console.log("| Servers | Client | Share of their sum | 429s | Lost |\n|---|---|---|---|---|");
for (const kills of [false, true]) {
  const rows = await Promise.all(Object.keys(CLIENTS).map((name) => race(name, kills)));
  console.log(rows.join("\n"));
}
process.exit();
