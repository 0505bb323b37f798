// Summarises support tickets through the openai SDK. Ctrl-C lets the running calls finish, a
// second Ctrl-C aborts them, and running it again carries on from the checkpoint.
import { parseArgs } from "node:util";
import OpenAI from "openai";
import { createLimiter, mapSettled } from "paceline";
import { fileCheckpoint, progressBar } from "paceline/node";
import { mockVendor } from "paceline/testing";

const { values: flags } = parseArgs({
  options: {
    checkpoint: { type: "string", default: "backfill.jsonl" },
    tickets: { type: "string", default: "600" },
    latency: { type: "string", default: "800" },
  },
});

const tickets = Array.from({ length: Number(flags.tickets) }, (_, id) => ({
  id: `ticket-${id}`,
  text: `Order ${id} has not arrived.`,
}));

// Stands in for the provider: 20 requests a second, and one ticket that it will never accept.
const vendor = mockVendor({
  dialect: "openai",
  latency: Number(flags.latency),
  limits: [{ requests: 20 }],
  faults: ({ body }) => (body.includes("Order 13 ") ? 400 : undefined),
});
const server = await vendor.listen();

const limiter = createLimiter({ concurrency: 24 });
const openai = new OpenAI({
  apiKey: "unused",
  baseURL: server.url,
  fetch: limiter.fetch,
  timeout: 2e9,
});

const stop = new AbortController();
const abort = new AbortController();
process.on("SIGINT", () => {
  if (stop.signal.aborted) return abort.abort();
  console.error("\nFinishing the running calls. Press Ctrl-C again to abort them.");
  stop.abort();
});

const checkpoint = fileCheckpoint(flags.checkpoint);
const outcomes = await mapSettled(
  tickets,
  limiter,
  (ticket, _index, { signal }) =>
    openai.chat.completions.create(
      { model: "small", messages: [{ role: "user", content: `Summarise: ${ticket.text}` }] },
      { signal },
    ),
  {
    checkpoint,
    job: "ticket-summaries",
    key: (ticket) => ticket.id,
    onProgress: progressBar(),
    stopSignal: stop.signal,
    signal: abort.signal,
  },
).finally(server.close);

const summaries = outcomes.flatMap((outcome) =>
  outcome.ok ? [outcome.value.choices[0]?.message.content] : [],
);
console.log(`${summaries.length} of ${tickets.length} summarised; ${vendor.count(200)} just now.`);
for (const { key, failure } of await checkpoint.deadLetters()) {
  console.log(`${key} failed (${failure.kind}): ${failure.error.message}`);
}
if (stop.signal.aborted) {
  console.log("Run it again to carry on.");
  process.exitCode = 130;
}
