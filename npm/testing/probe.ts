import { BOOLEAN, check, checkOptions, FUNCTION, POSITIVE_INTEGER } from "../api/options.ts";
import { VENDOR_RULES } from "./service.ts";
import type { Endpoint, VendorOptions } from "./types.ts";
import { mockVendor } from "./vendor.ts";

export interface ProbeOptions extends VendorOptions {
  /** How many items to fan out over. */
  n: number;
  /** The most calls that may be in flight at once. */
  limit: number;
  /** Goes through a real HTTP server, on Node. */
  http?: boolean;
  /** Takes the JSON line. Default: `console.log`. */
  log?: (line: string) => void;
}

export interface ProbeReport {
  n: number;
  limit: number;
  peak: number;
}

/** Long enough that calls started together overlap, even over sockets on a busy machine. */
const LATENCY = 80;

/**
 * Runs `fanOut` over the items 0 to `n - 1` against a mock vendor, and logs one line of JSON.
 * Rejects if more than `limit` calls were ever in flight, or if fewer than `n` were made.
 */
export async function probe(
  options: ProbeOptions,
  fanOut: (items: number[], vendor: Endpoint) => unknown,
): Promise<ProbeReport> {
  checkOptions(options, {
    n: POSITIVE_INTEGER,
    limit: POSITIVE_INTEGER,
    http: BOOLEAN,
    log: FUNCTION,
    ...VENDOR_RULES,
  });
  const { n, limit, http, log = console.log, ...behaviour } = options;
  check("n", n, POSITIVE_INTEGER);
  check("limit", limit, POSITIVE_INTEGER);
  check("fanOut", fanOut, FUNCTION);

  const vendor = mockVendor({ latency: LATENCY, ...behaviour });
  const server = http ? await vendor.listen() : undefined;
  const items = Array.from({ length: n }, (_, item) => item);
  const [run] = await Promise.allSettled([(async () => fanOut(items, server ?? vendor))()]);
  await server?.close();

  const report = { n, limit, peak: vendor.peak };
  log(JSON.stringify(report));
  // The excess comes first: it is usually why the code failed.
  if (report.peak > limit) {
    const message = `${report.peak} calls were in flight at once; the limit is ${limit}`;
    throw Object.assign(new Error(message), report);
  }
  if (run.status === "rejected") throw run.reason;
  if (vendor.count() < n) {
    const message = `Only ${vendor.count()} of ${n} calls reached the vendor; are they awaited?`;
    throw Object.assign(new Error(message), report);
  }
  return report;
}
