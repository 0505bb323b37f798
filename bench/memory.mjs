// Whether memory stays flat: over a long stream, and over a million batches and a million limiters.

import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

const MILLION = 1_000_000;
const megabytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MB`;

async function stream({ mapStream }, length) {
  const count = Number(length);
  function* source() {
    for (let item = 0; item < count; item++) yield item;
  }
  for await (const _ of mapStream(source(), 16, async (item) => item));
  return process.resourceUsage().maxRSS * 1024;
}

/** Some calls succeed at once, some take a turn, and some fail or are refused. */
async function work(item) {
  if (item % 3 === 0) await undefined;
  if (item % 7 === 0) throw { status: item % 2 ? 400 : 429 };
}

const SOAKS = {
  batches:
    ({ mapSettled }) =>
    (round) =>
      mapSettled([round, round + 1, round + 2], 4, work),
  limiters:
    ({ createLimiter }) =>
    (round) =>
      createLimiter({ concurrency: 2 })
        .run(() => work(round))
        .catch(String),
  "scopes and tenants"({ createLimiter }) {
    const { run } = createLimiter({ concurrency: 2 });
    return (round) =>
      run(() => work(round), { scope: `s${round}`, tenant: `t${round}` }).catch(String);
  },
};

/** Memory after a full collection, a quarter of the way through and at the end. */
async function soak(paceline, name) {
  let wasm;
  WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
    construct: (Instance, args) => (wasm = new Instance(...args)),
  });
  const once = SOAKS[name](paceline);
  const samples = [];
  for (let round = 1; round <= MILLION; round++) {
    await once(round);
    // Unreachable limiters are freed between tasks, as they would be in a server.
    if (round % 1000 === 0) await sleep(0);
    if (round !== MILLION / 4 && round !== MILLION) continue;
    for (const _ of [1, 2]) await sleep(100).then(globalThis.gc);
    const { heapUsed, rss } = process.memoryUsage();
    samples.push([heapUsed, rss, wasm?.exports.memory.buffer.byteLength ?? 0]);
  }
  return samples;
}

function inChild(backend, job, argument) {
  const env = { ...process.env, PACELINE_BACKEND: backend };
  // Left alone, the young generation grows by 100 MB and hides what native memory does.
  const flags = job === "soak" ? ["--expose-gc", "--max-semi-space-size=8"] : [];
  const args = [...flags, import.meta.filename, job, argument];
  return JSON.parse(execFileSync(process.execPath, args, { env }));
}

const [job, argument] = process.argv.slice(2);
if (job) {
  console.log(JSON.stringify(await { stream, soak }[job](await import("paceline"), argument)));
} else {
  const backends = ["native", "wasm"];
  console.log("| mapStream, peak | 1 million items | 10 million | Ratio |\n|---|---|---|---|");
  for (const backend of backends) {
    const [short, long] = [1, 10].map((count) => inChild(backend, "stream", count * MILLION));
    console.log(
      `| ${backend} | ${megabytes(short)} | ${megabytes(long)} | ${(long / short).toFixed(2)} |`,
    );
  }
  console.log("\n| After 250,000, then a million | JS heap | Resident | wasm |\n|---|---|---|---|");
  for (const name of Object.keys(SOAKS)) {
    for (const backend of backends) {
      const [early, late] = inChild(backend, "soak", name);
      const cells = early.map((bytes, at) =>
        bytes ? `${megabytes(bytes)}, ${megabytes(late[at])}` : "",
      );
      console.log(`| ${name}, ${backend} | ${cells.join(" | ")} |`);
    }
  }
}
