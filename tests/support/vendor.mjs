import { createLimiter } from "paceline";
import { mockVendor } from "paceline/testing";

/** A mock vendor, a limiter in front of it, and `get` to fetch one of its paths through that. */
export function limitedVendor(vendorOptions, limiterOptions) {
  const vendor = mockVendor(vendorOptions);
  const limiter = createLimiter({ concurrency: 4, fetch: vendor.fetch, ...limiterOptions });
  const get = (path = "", init = undefined) => limiter.fetch(`${vendor.url}/${path}`, init);
  return { vendor, limiter, get };
}
