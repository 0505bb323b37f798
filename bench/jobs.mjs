// How packs, growth, steps and rounds scale, from a tenth of a job to the whole of it.
// Each measurement is a process of its own, so that its peak memory is its own too.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { backend, createLimiter, mapLimit, mapSettled, packed } from "paceline";
import { fileCheckpoint } from "paceline/node";

const CAP = 16;
const ROUNDS = 3;
/** Ten times the job may take this many times the time and memory. Quadratic would be 100. */
const LINEAR = 15;

const ids = (count) => Array.from({ length: count }, (_, id) => id);
const saved = (path) => ({ checkpoint: fileCheckpoint(path), job: "bench" });

const packs = (count, options) =>
  mapSettled(
    ids(count),
    CAP,
    packed(async (items) => items, { size: 2048, maxCost: 300_000 }),
    {
      cost: (id) => id % 400,
      ...options,
    },
  );

function crawl(count, options) {
  async function visit(page, _index, { add }) {
    for (const link of [0, page >> 1, 2 * page + 1, 2 * page + 2]) if (link < count) add(link);
  }
  return mapSettled([0], CAP, visit, { key: (page) => `https://example.com/${page}`, ...options });
}

function rounds(count, start) {
  const limiter = createLimiter({ concurrency: CAP });
  return new Promise((resolve) => {
    const next = (left) => start(limiter, () => void setImmediate(left ? next : resolve, left - 1));
    next(count);
  });
}

const CASES = {
  "packed items": [1e6, (count) => packs(count)],
  "packed items, checkpointed": [
    1e6,
    (count, path) => packs(count, { key: String, ...saved(path) }),
  ],
  "crawled keys": [1e6, (count) => crawl(count)],
  "crawled keys, checkpointed": [1e6, (count, path) => crawl(count, saved(path))],
  steps: [1e6, (count) => mapLimit(ids(count), CAP, (id, _index, { step }) => step("a", () => id))],
  "rounds inside run": [1e5, (count) => rounds(count, ({ run }, next) => run(next))],
  "rounds inside with": [
    1e5,
    (count) => rounds(count, (it, next) => it.with({ priority: 1 }, () => it.run(next))),
  ],
};

const [name, count, path] = process.argv.slice(2);
if (name in CASES) await measure();
else compare();

async function measure() {
  const [cpu, { rss }] = [process.cpuUsage(), process.memoryUsage()];
  await CASES[name][1](Number(count), path);
  const { user, system } = process.cpuUsage(cpu);
  const megabytes = process.resourceUsage().maxRSS / 1e3 - rss / 1e6;
  console.log(JSON.stringify({ seconds: (user + system) / 1e6, megabytes }));
}

function best(name, count) {
  const runs = ids(ROUNDS).map(() => {
    const folder = mkdtempSync(join(tmpdir(), "paceline-"));
    try {
      const args = [import.meta.filename, name, count, join(folder, "run.jsonl")];
      return JSON.parse(execFileSync(process.execPath, args));
    } finally {
      rmSync(folder, { recursive: true });
    }
  });
  return runs.sort((a, b) => a.seconds - b.seconds)[0];
}

function compare() {
  console.log(
    `Node ${process.versions.node}, ${backend()}, cap ${CAP}, least CPU time of ${ROUNDS}`,
  );
  const round = (value) => Number(value.toPrecision(2));
  const rows = Object.entries(CASES).map(([job, [count]]) => {
    const [tenth, whole] = [best(job, count / 10), best(job, count)];
    const [time, memory] = [whole.seconds / tenth.seconds, whole.megabytes / tenth.megabytes];
    return {
      job,
      count,
      seconds: round(whole.seconds),
      MB: round(whole.megabytes),
      "time over a tenth": round(time),
      "memory over a tenth": round(memory),
      [`within ${LINEAR}x`]: Math.max(time, memory) <= LINEAR,
    };
  });
  console.table(rows);
}
