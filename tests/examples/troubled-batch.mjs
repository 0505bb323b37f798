import { mapLimit } from "paceline";
import { fakeClock, mockVendor } from "paceline/testing";

/** When each request of a batch with bodies, refusals and retries reached the vendor. */
export async function trace() {
  const clock = fakeClock();
  try {
    const vendor = mockVendor({
      latency: ({ index }) => 100 + 7 * index,
      faults: [{ status: 429, waitMs: 30_000 }, 503],
    });
    const items = Array.from({ length: 20 }, (_, item) => `${item}`);
    const put = async (body, _index, call) =>
      (await call.fetch(vendor.url, { method: "PUT", body })).json();
    await clock.run(mapLimit(items, { concurrency: 2, fetch: vendor.fetch }, put));
    return vendor.requests.map(({ body, startedAt, status }) => ({ body, startedAt, status }));
  } finally {
    clock.restore();
  }
}
