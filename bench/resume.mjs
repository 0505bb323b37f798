// What a checkpoint and progress cost beside a plain batch, and how resuming grows with the file.
// Each measurement is a process of its own, so that its peak memory is its own too.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { backend, mapLimit, mapStream } from "paceline";
import { fileCheckpoint } from "paceline/node";

const CAP = 16;
const ROUNDS = 5;
const ITEMS = 200_000;
const LINES = [125_000, 250_000, 500_000, 1_000_000];
/** Time per line at the largest size over that at the smallest. Quadratic would be 8. */
const LINEAR = 1.5;

const worker = async (id) => ({
  id,
  text: `The summary of ticket ${id}, in about a line of text.`,
});
const checkpointed = (path) => ({
  checkpoint: fileCheckpoint(path),
  job: "bench",
  key: (id) => id,
});

function* ids(count) {
  for (let id = 0; id < count; id++) yield id;
}

const CASES = {
  plain: (count) => mapLimit([...ids(count)], CAP, worker),
  onProgress: (count) => mapLimit([...ids(count)], CAP, worker, { onProgress() {} }),
  checkpoint: (count, path) => mapLimit([...ids(count)], CAP, worker, checkpointed(path)),
  async resume(count, path) {
    for await (const { index, attempts } of mapStream(
      ids(count),
      CAP,
      worker,
      checkpointed(path),
    )) {
      if (attempts.length > 0) throw new Error(`item ${index} was not restored`);
    }
  },
};

const [name, count, path] = process.argv.slice(2);
if (name in CASES) await measure();
else compare();

async function measure() {
  const before = process.cpuUsage();
  await CASES[name](Number(count), path);
  const { user, system } = process.cpuUsage(before);
  console.log(JSON.stringify({ µs: user + system, kB: process.resourceUsage().maxRSS }));
}

function run(...args) {
  return JSON.parse(execFileSync(process.execPath, [import.meta.filename, ...args]));
}

function best(rounds, action) {
  return Array.from({ length: rounds }, (_, round) => action(round)).sort((a, b) => a.µs - b.µs)[0];
}

function round(value) {
  return Number(value.toPrecision(3));
}

function compare() {
  const folder = mkdtempSync(join(tmpdir(), "paceline-"));
  try {
    console.log(
      `Node ${process.versions.node}, ${backend()}, cap ${CAP}, least CPU time of ${ROUNDS}`,
    );
    compareOptions(folder);
    compareSizes(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function compareOptions(folder) {
  const costs = ["plain", "onProgress", "checkpoint"].map((batch) => {
    const { µs } = best(ROUNDS, (at) => run(batch, ITEMS, join(folder, `cost-${at}.jsonl`)));
    return { batch, µs };
  });
  console.table(
    costs.map(({ batch, µs }) => ({
      batch,
      "µs per item": round(µs / ITEMS),
      "over plain": round(µs / costs[0].µs),
    })),
  );
}

function compareSizes(folder) {
  const file = join(folder, "resume.jsonl");
  const rows = LINES.map((lines) => {
    run("checkpoint", lines, file);
    const { µs, kB } = best(ROUNDS, () => run("resume", lines, file));
    return {
      lines,
      "file MB": round(statSync(file).size / 1e6),
      seconds: round(µs / 1e6),
      "µs per line": round(µs / lines),
      "peak MB": round(kB / 1e3),
    };
  });
  console.table(rows);
  const growth = round(rows.at(-1)["µs per line"] / rows[0]["µs per line"]);
  console.log(
    `Time per line grows ${growth}x; target of ${LINEAR}x: ${growth <= LINEAR ? "met" : "missed"}`,
  );
}
