// Batches over real sockets, against a server that stops and two that queue.
//
// npm run bench -- outages             every race
// npm run bench -- outages gunicorn    those that are named

import { setTimeout as sleep } from "node:timers/promises";
import { runRaces } from "./pacing/race.mjs";
import { startGunicorn, startHaproxy, startNginx } from "./pacing/servers.mjs";

const [STOPS_AT, STARTS_AT] = [8_000, 28_000];

async function startNginxThatStops(latency) {
  const nginx = await startNginx(latency);
  const outage = Promise.all([
    sleep(STOPS_AT).then(nginx.stop),
    sleep(STARTS_AT).then(nginx.start),
  ]);
  return { url: nginx.url, close: () => outage.then(nginx.close) };
}

const RACES = {
  "nginx-stopped": {
    title: `nginx, stopped for ${(STARTS_AT - STOPS_AT) / 1000} s`,
    count: 3000,
    cap: 32,
    latency: 200,
    start: startNginxThatStops,
    admitsAt: (_, at) => (at >= STOPS_AT ? STARTS_AT : 0),
  },
  gunicorn: {
    title: "gunicorn, 4 workers",
    count: 400,
    cap: 64,
    latency: 500,
    timeout: 5000,
    workers: 4,
    start: (latency) => startGunicorn(latency, { workers: 4 }),
  },
  "haproxy-queue": {
    title: "HAProxy, maxconn 8, timeout queue 2s",
    count: 800,
    cap: 48,
    latency: 500,
    workers: 8,
    start: (latency) => startHaproxy(latency, ["timeout queue 2s", "default-server maxconn 8"]),
  },
};

await runRaces(RACES, ["paceline, limiter.fetch", "paceline, thrown errors", "p-map + p-retry"]);
