// Embeds chunks of text in packs, and stores them in a second service. Run it first with
// --database-key wrong: the next run stores what was embedded, and pays for none of it again.
import { parseArgs } from "node:util";
import OpenAI from "openai";
import { createLimiter, mapSettled, packed } from "paceline";
import { fileCheckpoint, progressBar } from "paceline/node";
import { DATABASE_KEY, startServices } from "./services.ts";

const { values: flags } = parseArgs({
  options: {
    checkpoint: { type: "string", default: "ingest.jsonl" },
    "database-key": { type: "string", default: DATABASE_KEY },
    verbose: { type: "boolean" },
  },
});

// The model refuses any request that has an empty text in it.
const chunks = Array.from({ length: 5000 }, (_, id) => ({
  id,
  text: id === 1234 ? "" : `Paragraph ${id} of the handbook.`,
}));

const services = await startServices((line) => flags.verbose && console.log(line));
const limiter = createLimiter({ concurrency: 4 });
const openai = new OpenAI({
  apiKey: "unused",
  baseURL: services.modelUrl,
  fetch: limiter.fetch,
  timeout: 2e9,
});

const ingest = packed(
  async (pack: typeof chunks, call) => {
    const vectors = await call.step("embed", async ({ signal }) => {
      const input = pack.map(({ text }) => text);
      const { data } = await openai.embeddings.create({ model: "small", input }, { signal });
      return data.map(({ embedding }) => embedding);
    });
    const response = await call.fetch(`${services.databaseUrl}/vectors`, {
      method: "PUT",
      headers: { "x-api-key": flags["database-key"] },
      body: JSON.stringify(pack.map(({ id }, at) => ({ id, vector: vectors[at] }))),
    });
    if (!response.ok) throw response;
    await response.body?.cancel();
    return pack.map(() => "stored");
  },
  { size: 128, maxCost: 8000 },
);

const outcomes = await mapSettled(chunks, limiter, ingest, {
  idempotent: true,
  cost: ({ text }) => text.length / 4,
  checkpoint: fileCheckpoint(flags.checkpoint),
  job: "handbook",
  key: ({ id }) => id,
  onProgress: progressBar(),
}).finally(services.close);

const stored = outcomes.filter(({ ok }) => ok).length;
console.log(`${stored} of ${chunks.length} stored; ${services.tokensBilled()} tokens just now.`);
