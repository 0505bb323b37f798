import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";

// Stands in for a real API, so that the example runs with no account. For a real one, drop the
// `fetch` option below and change the URL.
const vendor = mockVendor({ latency: 50, limits: [{ requests: 40 }], dialect: "openai" });

// Every request that this isolate serves shares these four slots, and any pause after a 429.
const limiter = createLimiter({ concurrency: 4, fetch: vendor.fetch });

const MOST_IDS = 50;

export default {
  async fetch(request: Request): Promise<Response> {
    const { pathname, searchParams } = new URL(request.url);
    if (pathname === "/vendor") {
      return Response.json({
        calls: vendor.count(),
        peak: vendor.peak,
        refused: vendor.count(429),
      });
    }

    const ids = searchParams.get("ids")?.split(",") ?? [];
    if (ids.length === 0 || ids.length > MOST_IDS) {
      return new Response(`Ask for 1 to ${MOST_IDS} items, as in /?ids=1,2,3\n`, { status: 400 });
    }
    const outcomes = await mapSettled(ids, limiter, async (id, _index, call) => {
      const response = await call.fetch(`${vendor.url}/items/${encodeURIComponent(id)}`);
      if (!response.ok) throw new Error("The vendor refused", { cause: response });
      return response.json();
    });
    return Response.json(
      outcomes.map((outcome) =>
        outcome.status === "fulfilled"
          ? { id: outcome.item, item: outcome.value }
          : { id: outcome.item, error: outcome.kind },
      ),
    );
  },
};
