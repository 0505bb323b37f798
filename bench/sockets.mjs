// Batches over real sockets, through limiters that this project did not write.
//
// npm run bench -- sockets                  every race
// npm run bench -- sockets haproxy-rate     those that are named

import { runRaces } from "./pacing/race.mjs";
import {
  startExpress,
  startFewConnections,
  startFlexible,
  startHaproxy,
  startNginx,
  startUvicorn,
} from "./pacing/servers.mjs";

const BATCH = { count: 600, cap: 32, latency: 200 };

const inWindows = (limit, seconds) => (n) => Math.floor(n / limit) * seconds * 1000;

const nginx = (perSecond, burst, status) => ({
  ...BATCH,
  title: `nginx, ${perSecond}/s, burst ${burst}${status ? "" : ", its default 503"}`,
  start: (latency) => startNginx(latency, { perSecond, burst, status }),
  admitsAt: (n) => (Math.max(0, n - burst) * 1000) / perSecond,
});

const express = (limit, seconds, name, headers) => ({
  ...BATCH,
  title: `express-rate-limit, ${limit} per ${seconds} s, ${name}`,
  start: (latency) => startExpress(latency, { limit, windowMs: seconds * 1000, ...headers }),
  admitsAt: inWindows(limit, seconds),
});

/** It counts refused requests too. */
const haproxy = (limit, seconds) => ({
  ...BATCH,
  title: `HAProxy, http_req_rate(${seconds}s) up to ${limit}`,
  start: (latency) =>
    startHaproxy(latency, [
      `stick-table type ip size 1k expire 5m store http_req_rate(${seconds}s)`,
      "http-request track-sc0 src",
      `http-request deny deny_status 429 if { sc_http_req_rate(0) gt ${limit} }`,
    ]),
  // A period's count begins to fade only once the period is over.
  admitsAt: (n) => (n < limit ? 0 : ((n + 1) * seconds * 1000) / limit),
});

const flexible = (points, duration, blockDuration) => ({
  ...BATCH,
  title: `rate-limiter-flexible, ${points} per ${duration} s, blocks for ${blockDuration} s`,
  start: (latency) => startFlexible(latency, { points, duration, blockDuration }),
  admitsAt: inWindows(points, duration),
});

const atOnce = (workers, title, start) => ({ ...BATCH, count: 800, workers, title, start });

const IETF = { standardHeaders: "draft-8", legacyHeaders: false };

await runRaces({
  // The README quotes this one.
  "nginx-burst": { ...nginx(20, 10, 429), runs: 5 },
  "nginx-no-burst": nginx(20, 0, 429),
  "express-5s": express(100, 5, "default headers"),
  "express-5s-ietf": express(100, 5, "IETF headers", IETF),
  "express-1s": express(20, 1, "default headers"),
  "nginx-503-burst": { ...nginx(25, 20), count: 800 },
  "nginx-503-no-burst": { ...nginx(25, 0), count: 800 },
  // The cap alone allows 32 a second, so only about a fifth are refused.
  "nginx-503-mild": { ...nginx(25, 20), count: 800, latency: 1000 },
  "haproxy-rate": haproxy(100, 10),
  "flexible-block": { ...flexible(5, 1, 30), count: 1500, cap: 8 },
  "nginx-max-conns": atOnce(10, "nginx, max_conns=10", (latency) =>
    startNginx(latency, { maxConns: 10 }),
  ),
  "node-max-connections": atOnce(10, "Node, maxConnections = 10", (latency) =>
    startFewConnections(latency, 10),
  ),
  "uvicorn-concurrency": atOnce(10, "uvicorn, --limit-concurrency 11", (latency) =>
    startUvicorn(latency, 11),
  ),
});
