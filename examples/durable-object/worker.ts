import { env } from "cloudflare:workers";
import { createLimiter, mapLimit } from "paceline";
import { durableObjectStore } from "paceline/cloudflare";
import { mockVendor } from "paceline/testing";

// wrangler.jsonc binds this class as LIMITS.
export { PacelineStore } from "paceline/cloudflare";

// Stands in for a real API. For a real one, drop the `fetch` option below and change the URL.
const vendor = mockVendor({ latency: 50 });

// Cloudflare runs a Worker in many isolates, each with limiters of its own. Two limiters play two
// isolates here, and the store makes their two caps of 4 into one.
const limiters = [0, 1].map(() =>
  createLimiter({
    concurrency: 4,
    store: durableObjectStore(env.LIMITS, { name: "vendor" }),
    fetch: vendor.fetch,
  }),
);

export default {
  async fetch(): Promise<Response> {
    const ids = Array.from({ length: 20 }, (_, id) => id);
    const batches = limiters.map((limiter) =>
      mapLimit(ids, limiter, async (id, _index, call) => {
        const response = await call.fetch(`${vendor.url}/items/${id}`);
        return response.json();
      }),
    );
    const items = (await Promise.all(batches)).flat();
    return Response.json({ items: items.length, peak: vendor.peak });
  },
};
