// Batches over real sockets, through limiters that this project did not write.

import { once } from "node:events";
import { needNginx } from "../scripts/setup.mjs";
import { CLIENTS } from "./pacing/clients.mjs";
import { LATENCY, startExpress, startNginx } from "./pacing/servers.mjs";

const [COUNT, CAP] = [600, 32];
/** A client is stopped at this multiple of the ideal time. */
const PATIENCE = 2.5;

/** `admitsAt(n)` is the earliest that the server would admit a batch's request `n`, from 0. */
const nginx = (perSecond, burst) => ({
  name: `nginx, ${perSecond}/s, burst ${burst}`,
  start: () => startNginx({ perSecond, burst }),
  admitsAt: (n) => (Math.max(0, n - burst) * 1000) / perSecond,
});

const express = (limit, seconds, name, headers) => ({
  name: `express-rate-limit, ${limit} per ${seconds} s, ${name}`,
  start: () => startExpress({ limit, windowMs: seconds * 1000, ...headers }),
  admitsAt: (n) => Math.floor(n / limit) * seconds * 1000,
});

const SERVERS = [
  nginx(20, 10),
  nginx(20, 0),
  express(100, 5, "default headers"),
  express(100, 5, "IETF headers", { standardHeaders: "draft-8", legacyHeaders: false }),
  express(20, 1, "default headers"),
];

function idealTime({ admitsAt }) {
  const ends = [];
  for (let n = 0; n < COUNT; n++) ends.push(Math.max(admitsAt(n), ends[n - CAP] ?? 0) + LATENCY);
  return ends.at(-1);
}

async function measure(server, client) {
  const { url, close } = await server.start();
  const ideal = idealTime(server);
  const deadline = AbortSignal.timeout(PATIENCE * ideal);
  let refused = 0;
  async function counting(input, init) {
    deadline.throwIfAborted();
    const response = await fetch(input, init);
    if (response.status === 429) refused++;
    return response;
  }
  const startedAt = performance.now();
  const batch = CLIENTS[client]({ fetch: counting, url, count: COUNT, cap: CAP });
  const lost = await Promise.race([batch, once(deadline, "abort").then(() => "unfinished")]);
  const ratio = ((performance.now() - startedAt) / ideal).toFixed(2);
  await close();
  return `| ${server.name} | ${client} | ${deadline.aborted ? "over " : ""}${ratio}x | ${refused} | ${lost} |`;
}

needNginx();
const only = process.argv[2] ?? "";
console.log(`${COUNT} requests of ${LATENCY} ms, cap ${CAP}, Node ${process.versions.node}\n`);
console.log("| Server | Client | Time over ideal | 429s | Lost |\n|---|---|---|---|---|");
for (const server of SERVERS.filter(({ name }) => name.includes(only))) {
  // The clients run side by side, each with a server of its own, as they mostly wait.
  const rows = await Promise.all(Object.keys(CLIENTS).map((client) => measure(server, client)));
  console.log(rows.join("\n"));
}
// A client that was stopped may still be backing off.
process.exit();
