// Every target for speed and memory in one run, on both backends, as a ratio beside its peer.
// npm run bench -- targets [ROW...] [--without-pools DIR]
// DIR is a built checkout from before pools were added. The row "no-pool" needs it.

import { fork } from "node:child_process";
import { parseArgs } from "node:util";
import { startServer } from "./loopback.mjs";
import { meanOf, takeTurns } from "./rounds.mjs";

/**
 * @typedef {object} Row
 * @property {string} name Selects it on the command line.
 * @property {string} input
 * @property {string} script Serves the rounds of the contender that its first argument names.
 * @property {string} ours
 * @property {string} peer
 * @property {number[]} [args]
 * @property {string} [exchange]
 * @property {{ warmUp: number, rounds: number }} length
 * @property {"time" | "throughput" | "memory"} measure
 * @property {number} [target] The least for a throughput, and otherwise the most.
 * @property {boolean} [isPeerOurs] The peer runs on each backend too.
 * @property {boolean} [isPeerOlder] The peer runs in the build without pools.
 */

const BACKENDS = ["native", "wasm"];
const MILLION = 1_000_000;
/** The tolerance of a target that is "no slower": two runs of one build differ by this much. */
const NO_SLOWER = 1.05;
/** The same for one that is "constant", which leaves room for the caches that a large heap misses. */
const CONSTANT = 1.5;

/** @type {(name: string, ours: string, peer: string, size: number, cap: number, target?: number) => Row} */
const tasks = (name, ours, peer, size, cap, target) => ({
  name,
  ours,
  peer,
  target,
  input: `${size.toLocaleString("en")} items, cap ${cap}`,
  script: "time-one.mjs",
  args: [size, cap],
  measure: "time",
  length: size > 10_000 ? { warmUp: 2, rounds: 7 } : { warmUp: 25, rounds: 25 },
});

/** @type {(name: string, peer: string, exchange: string, target?: number) => Row} */
const requests = (name, peer, exchange, target) => ({
  name,
  ours: "limiter.fetch",
  peer,
  target,
  exchange,
  input: exchange,
  script: "loopback.mjs",
  measure: "throughput",
  length: target ? { warmUp: 20, rounds: 30 } : { warmUp: 2, rounds: 7 },
});

/** @type {(name: string, peer: string, target?: number) => Row} */
const memory = (name, peer, target) => ({
  ...tasks(name, "limiter.run", peer, MILLION, 16, target),
  measure: "memory",
  length: { warmUp: 0, rounds: 1 },
});

const besideOurs = (row) => ({ ...row, isPeerOurs: true });
const reading = (name, exchange, target) =>
  besideOurs(requests(name, "limiter.fetch, reading nothing", exchange, target));

/** @type {Row[]} */
const ROWS = [
  ...[1000, 100_000].map((size) => tasks("map", "mapLimit", "p-map", size, 16, 0.5)),
  ...[1000, 100_000].map((size) =>
    tasks("shared", "mapLimit, shared limiter", "p-map", size, 16, 0.7),
  ),
  tasks("small", "mapLimit", "p-map", 12, 5, 1),
  ...[1000, 100_000].map((size) => tasks("run", "limiter.run", "p-limit", size, 16, 0.7)),
  ...[1000, 100_000].map((size) => tasks("floor", "limiter.run", "least queue", size, 16)),
  requests("fetch", "least wrapper", "100 B", 0.95),
  besideOurs(
    tasks("progress", "mapLimit, priority, onProgress", "mapLimit, priority", 100_000, 16, 1.2),
  ),
  {
    ...besideOurs(tasks("stats", "stats, 10,000 scopes", "stats, 1 scope", 10, 16, CONSTANT)),
    input: "a call waiting in each",
  },
  memory("memory", "p-limit", 0.6),
  memory("floor", "least queue"),
  ...["small completion", "1 MB completion", "stream of 200 events"].map((exchange) =>
    reading("usage", exchange, 0.95),
  ),
  ...["1 MB prompt", "5 MB image"].map((exchange) => reading("request", exchange)),
  ...["mapLimit", "limiter.run"].map((ours) => ({
    ...besideOurs(tasks("no-pool", ours, ours, 1000, 16, NO_SLOWER)),
    isPeerOlder: true,
  })),
];

const { values, positionals: names } = parseArgs({
  allowPositionals: true,
  options: { "without-pools": { type: "string" } },
});
const olderBuild = values["without-pools"];
const known = new Set(ROWS.map(({ name }) => name));
for (const name of names.filter((name) => !known.has(name))) {
  console.error(`There is no row "${name}". There are: ${[...known].join(", ")}`);
  process.exit(2);
}

const { origin, stop } = await startServer();
console.log(`Node ${process.versions.node}. Each pair is native / wasm. * misses its target.\n`);
console.log("| Row | paceline | Beside | Input | Measure | Target | Ratio | The peer's cost |");
console.log(`|${"---|".repeat(8)}`);
for (const row of ROWS.filter(({ name }) => names.length === 0 || names.includes(name))) {
  const { name, ours, peer, input, measure, target, isPeerOlder } = row;
  const figures = isPeerOlder && !olderBuild ? ["needs --without-pools", ""] : await figuresOf(row);
  const bound = target ? `${measure === "throughput" ? "≥" : "≤"} ${target}` : "";
  const beside = isPeerOlder ? "the same, before pools" : peer;
  console.log(`| ${[name, ours, beside, input, measure, bound, ...figures].join(" | ")} |`);
}
stop();

/** @param {Row} row */
async function figuresOf(row) {
  const { script, args = [], exchange, length, measure, target } = row;
  const start = (contender, backend, build = "") =>
    fork(`${import.meta.dirname}/${script}`, [contender, ...args], {
      env: { ...process.env, PACELINE_BACKEND: backend, PACELINE_BUILD: build },
    });
  const children = [
    ...BACKENDS.map((backend) => start(row.ours, backend)),
    ...(row.isPeerOurs ? BACKENDS : [""]).map((backend) =>
      start(row.peer, backend, row.isPeerOlder ? olderBuild : ""),
    ),
  ];
  const ours = await takeTurns(children, { origin, exchange }, length);
  const peers = ours.splice(BACKENDS.length);
  for (const child of children) child.disconnect();

  // CPU time, as other work on the machine adds little to it.
  const field = measure === "memory" ? "peakMemory" : "cpu";
  const ratios = ours.map((rounds, at) => {
    const cost = meanOf(rounds, field) / meanOf(peers[at] ?? peers[0], field);
    const ratio = (measure === "throughput" ? 1 / cost : cost).toFixed(2);
    const isMissed = measure === "throughput" ? Number(ratio) < target : Number(ratio) > target;
    return isMissed ? `${ratio}*` : ratio;
  });
  const costs = peers.map((rounds) => shown(meanOf(rounds, field), measure));
  return [ratios.join(" / "), costs.join(" / ")];
}

/** @type {(cost: number, measure: Row["measure"]) => string} */
function shown(cost, measure) {
  if (measure === "memory") return `${cost >> 10} MB`;
  return measure === "time" ? `${Math.round(cost * 1e6)} ns` : `${Math.round(cost * 1e3)} µs`;
}
