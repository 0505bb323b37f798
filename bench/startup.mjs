// Time from the start of the import to the first batch's result, each sample in a new process.
import { execFileSync } from "node:child_process";

const SAMPLES = 31;

const BATCH = "await api.mapLimit([1], 1, async (item) => item)";
const CASES = {
  "paceline, native, import": { backend: "native", load: 'await import("paceline")', use: BATCH },
  "paceline, native, require": { backend: "native", load: 'require("paceline")', use: BATCH },
  "paceline, wasm, import": { backend: "wasm", load: 'await import("paceline")', use: BATCH },
  "paceline, wasm, require": { backend: "wasm", load: 'require("paceline")', use: BATCH },
  "p-map, import": {
    load: 'await import("p-map")',
    use: "await api.default([1], async (item) => item, { concurrency: 1 })",
  },
};

function sample({ backend, load, use }) {
  const program = `
    import { createRequire } from "node:module";
    const require = createRequire(import.meta.url);
    const start = process.hrtime.bigint();
    const api = ${load};
    ${use};
    const elapsed = process.hrtime.bigint() - start;
    console.log(String(elapsed));`;
  const nanoseconds = execFileSync(process.execPath, ["--input-type=module", "--eval", program], {
    cwd: import.meta.dirname,
    env: { ...process.env, PACELINE_BACKEND: backend },
  });
  return Number(nanoseconds) / 1e6;
}

// The cases take turns, so that a busy moment on the machine falls on all of them.
const rounds = Array.from({ length: SAMPLES }, () => Object.values(CASES).map(sample));
const rows = Object.keys(CASES).map((name, column) => {
  const times = rounds.map((round) => round[column]).sort((a, b) => a - b);
  return { name, median: times[SAMPLES >> 1], best: times[0] };
});

console.log(`Import to first result, Node ${process.versions.node}, ${SAMPLES} processes each\n`);
console.log("| Case | Median ms | Best ms | Median / p-map's |\n|---|---|---|---|");
for (const { name, median, best } of rows) {
  const ratio = median / rows.at(-1).median;
  console.log(`| ${name} | ${median.toFixed(1)} | ${best.toFixed(1)} | ${ratio.toFixed(1)}x |`);
}
