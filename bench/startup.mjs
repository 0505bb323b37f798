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
    const [cpu, start] = [process.threadCpuUsage(), process.hrtime.bigint()];
    const api = ${load};
    ${use};
    const elapsed = Number(process.hrtime.bigint() - start) / 1e6;
    const { user, system } = process.threadCpuUsage(cpu);
    console.log(JSON.stringify({ elapsed, cpu: (user + system) / 1e3 }));`;
  const printed = execFileSync(process.execPath, ["--input-type=module", "--eval", program], {
    cwd: import.meta.dirname,
    env: { ...process.env, PACELINE_BACKEND: backend },
  });
  return JSON.parse(printed);
}

// The cases take turns, so that a busy moment on the machine falls on all of them.
const rounds = Array.from({ length: SAMPLES }, () => Object.values(CASES).map(sample));
const rows = Object.keys(CASES).map((name, column) => {
  const median = (measure) =>
    rounds.map((round) => round[column][measure]).sort((a, b) => a - b)[SAMPLES >> 1];
  return { name, elapsed: median("elapsed"), cpu: median("cpu") };
});

console.log(`Import to first result on Node ${process.versions.node}, median of ${SAMPLES}\n`);
console.log("| Case | Elapsed ms | Main thread's CPU ms | CPU / p-map's |\n|---|---|---|---|");
for (const { name, elapsed, cpu } of rows) {
  const ratio = cpu / rows.at(-1).cpu;
  console.log(`| ${name} | ${elapsed.toFixed(1)} | ${cpu.toFixed(1)} | ${ratio.toFixed(1)}x |`);
}
