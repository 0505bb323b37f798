import { createLimiter, mapLimit } from "paceline";
import { fakeClock, mockVendor } from "paceline/testing";
import { SimulatedStore } from "../support/simulated-store.mjs";

export const range = (length) => Array.from({ length }, (_, index) => index);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A vendor, a store and a way to add replicas, all on fake time. */
export function simulate(t, vendorOptions = {}, seed = 1) {
  const clock = fakeClock({ seed });
  // Ids settle ties between replicas, so a run repeats only if they do.
  let ids = 0;
  crypto.randomUUID = () => `${String(++ids).padStart(8, "0")}-0000-4000-8000-000000000000`;
  t.after(() => {
    delete crypto.randomUUID;
    clock.restore();
  });
  const vendor = mockVendor({ latency: 50, ...vendorOptions });
  const store = new SimulatedStore();
  let count = 0;

  function replica(options, network) {
    const name = `r${count++}`;
    const line = store.connect(network);
    const events = [];
    const onEvent = (event) => events.push(event);
    const limiter = createLimiter({ fetch: vendor.fetch, onEvent, ...options, store: line.store });
    const call = (item, { signal }) => vendor.call(`${name}-${item}`, { signal });
    return {
      line,
      limiter,
      events,
      call,
      batch: (length, batchOptions) =>
        mapLimit(range(length), limiter, (item, _, attempt) => call(item, attempt), batchOptions),
      starts: () =>
        vendor.requests.filter((r) => r.path.includes(`/${name}-`)).map((r) => r.startedAt),
      warnings: () => events.filter((e) => e.type === "warning").map((e) => e.code),
    };
  }

  const replicas = (length, options, network) => range(length).map(() => replica(options, network));
  return { clock, vendor, store, replica, replicas };
}

/** The most that `[time, amount]` charges add up to in any window of `span`. */
export function busiestWindow(charges, span) {
  const within = (from) => charges.filter(([at]) => at >= from && at < from + span);
  return Math.max(...charges.map(([at]) => within(at).reduce((sum, [, n]) => sum + n, 0)));
}
