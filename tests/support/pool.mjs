import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { range } from "./scenario.mjs";

/**
 * A pool with a mock vendor for each member. `members` maps names to the vendor's options, with the
 * member's own fields under `member`. `run` sends POSTs in one of the `WAYS`.
 */
export function pooled(members, limiterOptions) {
  const vendors = {};
  const pool = Object.entries(members).map(([name, { member, ...options }]) => {
    vendors[name] = mockVendor({ latency: 500, refusalLatency: 30, ...options });
    const [url, headers] = [
      `https://${name}.invalid/v1`,
      { authorization: `Bearer secret-${name}` },
    ];
    return { name, url, headers, vendor: vendors[name], ...member };
  });
  const fetch = (url, init) =>
    vendors[new URL(url.url ?? url).hostname.split(".")[0]].fetch(url, init);
  const events = [];
  const onEvent = (event) => events.push(event);
  const limiter = createLimiter({ concurrency: 32, pool, fetch, onEvent, ...limiterOptions });
  const post = (path = "", init = {}) =>
    limiter.fetch(`${pool[0].url}/${path}`, { method: "POST", ...init });
  async function worker(way, item, { member, signal }) {
    if (way === "thrown errors") return member.vendor.call(item, { method: "POST", signal });
    const response = await post(`items/${item}`);
    await response.text();
    return response;
  }
  const run = (way, count, options) =>
    mapSettled(range(count), limiter, (item, _index, call) => worker(way, item, call), options);
  const served = () => Object.values(vendors).map((vendor) => vendor.count(200));
  return { pool, vendors, limiter, events, post, run, served };
}
