import { endpoint } from "./endpoint.ts";
import { fetchFrom } from "./fetch.ts";
import { listen } from "./server.ts";
import { Service } from "./service.ts";
import type { MockVendor, VendorOptions } from "./types.ts";

/** `.test` is reserved, so a request that misses the mock reaches nobody. */
const ORIGIN = "https://vendor.test";

/** An API with limits, which remembers how it was treated. */
export function mockVendor(options: VendorOptions = {}): MockVendor {
  const service = new Service();
  service.configure(options);
  return {
    ...endpoint(ORIGIN, fetchFrom(service, ORIGIN)),
    requests: service.requests,
    get inFlight() {
      return service.inFlight;
    },
    get peak() {
      return service.peak;
    },
    get queued() {
      return service.workers.queued;
    },
    count: (status) =>
      status === undefined ? service.arrived : (service.statuses.get(status) ?? 0),
    configure: (changes) => service.configure(changes),
    listen: (port = 0) => listen(service, port),
  };
}
