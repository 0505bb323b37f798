import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { range } from "./scenario.mjs";

/** The two ways in which a limiter hears of a provider. */
export const WAYS = ["limiter.fetch", "thrown errors"];

export const itemOf = ({ path }) => Number(path.split("/").at(-1));

/**
 * Starts a batch of idempotent POSTs to a mock vendor: 600 of 500 ms under a cap of 8, unless the
 * options say otherwise. Its `events` have the time as `at`, on the clock of the vendor's records.
 */
export function troubledBatch(way, vendorOptions, { count = 600, batch, ...options } = {}) {
  const vendor = mockVendor({ latency: 500, ...vendorOptions });
  const events = [];
  const limiter = createLimiter({
    concurrency: 8,
    idempotent: true,
    fetch: vendor.fetch,
    onEvent: (event) => events.push({ ...event, at: performance.now() }),
    ...options,
  });
  async function worker(item, _index, { signal }) {
    if (way === "thrown errors") return vendor.call(item, { method: "POST", signal });
    const response = await limiter.fetch(`${vendor.url}/items/${item}`, { method: "POST" });
    await response.text();
    return response;
  }
  const run = (items) => mapSettled(items, limiter, worker, batch);
  const startedAt = performance.now();
  /** The requests that arrived in a period of the batch's life. */
  const sentIn = (from, to = Infinity) =>
    vendor.requests.filter(({ startedAt: at }) => at >= startedAt + from && at < startedAt + to);
  return { vendor, limiter, events, run, sentIn, outcomes: run(range(count)) };
}

export const lostOf = (outcomes) => outcomes.filter(({ ok }) => !ok).map(({ item }) => item);

/** The most times that any item reached the vendor. */
export function mostSends({ requests }) {
  const sends = new Map();
  for (const { path } of requests) sends.set(path, (sends.get(path) ?? 0) + 1);
  return Math.max(...sends.values());
}

export const gapsOf = (requests) =>
  requests.slice(1).map(({ startedAt }, index) => startedAt - requests[index].startedAt);
