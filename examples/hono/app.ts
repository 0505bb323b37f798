// The routes, which are the same on Node and on Workers.
import { type Context, Hono } from "hono";
import { createLimiter, mapLimit, PacelineError } from "paceline";
import { mockVendor } from "paceline/testing";
import { answer, complete } from "./agent.ts";

// Stands in for a model provider, so that the example runs with no account. For a real one, drop
// the `fetch` option below and give the agent its URL.
const vendor = mockVendor({ latency: 200, dialect: "openai" });

export const limiter = createLimiter({ concurrency: 8, maxQueue: 1000, fetch: vendor.fetch });

/** How long a user will wait for an answer. */
const PATIENCE = 3000;
const MOST_DOCUMENTS = 200;

/** `keepAlive` lets a job outlive its response, where the runtime has to be asked for that. */
export function createApp(keepAlive?: (context: Context, job: Promise<unknown>) => void): Hono {
  const app = new Hono();

  // A real server takes the tenant from its authentication.
  app.use((c, next) => limiter.with({ tenant: c.req.header("x-tenant") }, next));

  app.get("/ask", async (c) => {
    const question = c.req.query("q");
    if (!question) return c.text("Ask a question, as in /ask?q=why\n", 400);
    const options = { priority: 10, totalTimeout: PATIENCE, signal: c.req.raw.signal };
    return c.json({ answer: await limiter.run((call) => answer(vendor, question, call), options) });
  });

  // The job has the default priority, so it gets only the slots that no user is waiting for.
  app.post("/jobs", (c) => {
    const count = Number(c.req.query("documents"));
    if (!Number.isInteger(count) || count < 1 || count > MOST_DOCUMENTS) {
      return c.text(`Ask for 1 to ${MOST_DOCUMENTS} documents, as in /jobs?documents=50\n`, 400);
    }
    const documents = Array.from({ length: count }, (_, index) => `document ${index}`);
    const job = mapLimit(documents, limiter, (document, _index, call) =>
      complete(vendor, `Summarise ${document}`, call),
    ).then(
      (summaries) => console.log(`Summarised ${summaries.length} documents`),
      (error) => console.error(`The job failed: ${error}`),
    );
    keepAlive?.(c, job);
    return c.body(null, 202);
  });

  app.get("/vendor", (c) => c.json({ calls: vendor.count(), peak: vendor.peak }));

  app.onError((error, c) => {
    // An SDK may have wrapped it.
    const own = [error, error.cause].find((it) => it instanceof PacelineError);
    if (!own) {
      if (!c.req.raw.signal.aborted) console.error(error);
      return c.json({ error: "INTERNAL" }, 500);
    }
    if (own.code === "TIMEOUT") return c.json({ error: own.code }, 504);
    const seconds = Math.max(1, Math.ceil(((own.retryAt ?? 0) - Date.now()) / 1000));
    return c.json({ error: own.code }, 503, { "retry-after": `${seconds}` });
  });

  return app;
}
