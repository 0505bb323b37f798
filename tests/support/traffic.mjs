// A server under load, on fake time: each incoming request is one piece of work with a deadline.

import { createLimiter, mapLimit } from "paceline";
import { mockVendor } from "paceline/testing";
import { httpError, range, sleep } from "./scenario.mjs";

const exponential = (mean) => -mean * Math.log(1 - Math.random());

/** The time of one upstream call. Each has a mean of 200 ms. */
export const LATENCIES = {
  even: () => 200,
  uneven: () => 100 + 200 * Math.random(),
  "long-tailed": () => 100 + exponential(100),
};

const agentOf =
  (steps) =>
  (limiter, { ask }, options) =>
    limiter.run(async (call) => {
      for (const _ of range(steps)) await ask(call);
    }, options);

/** What a server does for one request, and how many upstream calls that takes. */
export const SHAPES = {
  "one task": [1, (limiter, { direct }, options) => limiter.run(direct, options)],
  "one request": [1, (limiter, { ask }, options) => ask(limiter, options)],
  "a fan-out of 5 tasks": [
    5,
    (limiter, { direct }, options) =>
      mapLimit(range(5), limiter, (_item, _index, call) => direct(call), options),
  ],
  "a fan-out of 12 requests": [
    12,
    (limiter, { ask }, options) =>
      mapLimit(range(12), limiter, (_item, _index, call) => ask(call), options),
  ],
  "an agent of 3 steps": [3, agentOf(3)],
  "an agent of 20 steps": [20, agentOf(20)],
  "an agent with 3 parallel tools": [
    5,
    (limiter, { ask }, options) =>
      limiter.run(async (call) => {
        await ask(call);
        await Promise.all(range(3).map(() => ask(call)));
        await ask(call);
      }, options),
  ],
};

/** What holds the server to 40 upstream calls a second: limiter options, and the vendor's. */
export const BOTTLENECKS = {
  "the cap": [{ concurrency: 8 }, {}],
  "a ceiling": [{ concurrency: 64, requestsPerSecond: 40 }, {}],
  "a published limit": [
    { concurrency: 64 },
    { limits: [{ requests: 40, kind: "bucket" }], dialect: "openai" },
  ],
  "a learned limit": [
    { concurrency: 64 },
    { limits: [{ requests: 40, kind: "bucket" }], dialect: "retry-after-ms" },
  ],
  "the limits of a pool": [
    {
      concurrency: 64,
      pool: [10, 30].map((rate) => ({
        name: `${rate}`,
        url: mockVendor().url,
        requestsPerSecond: rate,
      })),
    },
    {},
  ],
};

const CALLS_PER_MS = 40 / 1000;

/** Sends `load` times what fits, at random moments, to a limiter that has seen nothing yet. */
export async function traffic({ shape, bottleneck, latency, load, deadline, duration }) {
  const [calls, serve] = SHAPES[shape];
  const [limits, vendorOptions] = BOTTLENECKS[bottleneck];
  const vendor = mockVendor({ ...vendorOptions, latency: LATENCIES[latency], refusalLatency: 10 });
  const limiter = createLimiter({ ...limits, fetch: vendor.fetch });
  const read = async (response) => {
    await response.text();
    if (!response.ok) throw httpError(response.status, response.headers);
  };
  const upstream = {
    ask: (via, paceline) => via.fetch(vendor.url, { paceline }).then(read),
    direct: ({ signal }) => vendor.fetch(vendor.url, { signal }).then(read),
  };

  const start = performance.now();
  const seen = { served: 0, inWindow: 0, refused: 0, atOnce: 0, lost: 0 };
  const one = async () => {
    const began = performance.now();
    const error = await serve(limiter, upstream, { totalTimeout: deadline }).then(
      () => undefined,
      (error) => error,
    );
    const took = performance.now() - began;
    if (error?.code === "OVERLOADED") {
      seen.refused++;
      if (took === 0) seen.atOnce++;
    } else if (error || took > deadline) seen.lost++;
    else {
      seen.served++;
      if (performance.now() - start <= duration) seen.inWindow++;
    }
  };
  const pending = [];
  for (let at = start; at < start + duration; at += exponential(calls / CALLS_PER_MS / load)) {
    if (at - performance.now() >= 1) await sleep(at - performance.now());
    pending.push(one());
  }
  await Promise.all(pending);
  await limiter.close();
  return {
    ...seen,
    /** Of what the provider could have served while the traffic lasted. */
    goodput: (seen.inWindow * calls) / (duration * CALLS_PER_MS),
    /** Upstream calls, refusals aside, that were no part of an answer in time. */
    waste: 1 - (seen.served * calls) / (vendor.count() - vendor.count(429)),
  };
}
