// paceline's cost per item as a share of each peer's, on both backends.
// Arguments narrow it down: --sizes 10,1000 --caps 16 --only mapLimit,mapStream --node PATH

import { execFileSync } from "node:child_process";
import { parseArgs } from "node:util";

const BACKENDS = ["native", "wasm"];
const MILLION = 1_000_000;

/**
 * Ours, the peer, and the most that ours may take of the peer's time at each size, unless
 * `targets.mjs` has that.
 */
const ROWS = [
  ["mapLimit", "p-map"],
  ["mapSettled", "p-map", (size) => (size < 1000 ? undefined : 0.5)],
  ["mapLimit", "async.mapLimit", (size) => (size < MILLION ? undefined : 1)],
  ["mapLimit, timeout and retries", "p-map + p-retry + p-timeout", () => 0.05],
  ["mapStream", "pMapIterable", () => 0.5],
  ["limiter.run", "p-limit"],
  ["limiter.run", "p-queue", () => 0.5],
  ["limiter.run", "p-limit + AsyncLocalStorage"],
  ["mapLimit, reading signal", "p-map + AbortController"],
  ["mapLimit, shared limiter", "p-map"],
  ["limiter.run, priorities and tenants", "p-queue"],
  ["mapLimit", "hand-written pool"],
];

const text = (fallback) => ({ type: "string", default: fallback });
const { values: flags } = parseArgs({
  options: {
    sizes: text(`10,1000,${MILLION}`),
    caps: text("1,16,1000"),
    only: text(""),
    node: text(process.execPath),
  },
});
const [sizes, caps] = [flags.sizes, flags.caps].map((list) => list.split(",").map(Number));
const rows = ROWS.filter(([ours]) => !flags.only || flags.only.split(",").includes(ours));

const results = new Map();
function measure(name, size, cap, backend = "") {
  const key = `${[name, size, cap, backend]}`;
  if (!results.has(key)) {
    const args = [
      "--max-old-space-size=8192",
      `${import.meta.dirname}/time-one.mjs`,
      name,
      size,
      cap,
    ];
    const env = { ...process.env, PACELINE_BACKEND: backend };
    results.set(key, JSON.parse(execFileSync(flags.node, args, { env })));
  }
  return results.get(key);
}

function printRow([ours, peer, targetAt], size) {
  const target = targetAt?.(size);
  const cells = caps.map((cap) => {
    const theirs = measure(peer, size, cap).ns;
    const shares = BACKENDS.map((backend) => measure(ours, size, cap, backend).ns / theirs);
    const shown = shares.map(
      (share) => share.toFixed(share < 0.1 ? 3 : 2) + (share > target ? "*" : ""),
    );
    return `${shown.join(" / ")} of ${Math.round(theirs)} ns`;
  });
  console.log(`| ${[ours, peer, size.toLocaleString("en"), target ?? "", ...cells].join(" | ")} |`);
}

console.log(`Node ${execFileSync(flags.node, ["-v"])}`.trim());
console.log("Each cell: native / wasm, as a share of the peer's figure. * misses its target.\n");
console.log(
  `| paceline | Beside | Items | Target | ${caps.map((cap) => `Cap ${cap}`).join(" | ")} |`,
);
console.log(`|${"---|".repeat(4 + caps.length)}`);
for (const row of rows) {
  for (const size of sizes) printRow(row, size);
}
