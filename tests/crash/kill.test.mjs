import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { backend } from "paceline";
import { scratchPath } from "../support/scratch.mjs";

const [CONCURRENCY, SIZE] = [8, 5_000];
const KILLS = { items: 50, steps: 15, packs: 5, crawl: 15 };

/** Runs the batch, killing it soon after it has started `calls` calls. */
async function run(name, path, calls = Infinity) {
  const script = join(import.meta.dirname, "batch.mjs");
  const child = spawn(process.execPath, [script, name, path, SIZE, CONCURRENCY, calls + 30], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const started = [];
  let result;
  createInterface(child.stdout).on("line", (line) => {
    if (line.startsWith("{")) result = JSON.parse(line);
    else if (started.push(line) === calls) child.kill("SIGKILL");
  });
  const [, signal] = await once(child, "close");
  return { started, result, signal };
}

for (const [name, kills] of Object.entries(KILLS)) {
  test(`${name}: after kill -9 at ${kills} random points the results are whole, and each repeats at most 8 calls`, async (t) => {
    const uninterrupted = await run(name, scratchPath(t));
    assert.equal(uninterrupted.result.backend, backend());

    const path = scratchPath(t);
    const runs = [];
    for (let seed = 1; runs.length < kills; ) {
      seed = (seed * 48_271) % 0x7fff_ffff;
      runs.push(await run(name, path, 1 + (seed % 60)));
      assert.equal(runs.at(-1).signal, "SIGKILL");
    }
    runs.push(await run(name, path));
    assert.deepEqual(runs.at(-1).result, uninterrupted.result);

    const later = new Set();
    const repeats = runs.toReversed().map(({ started }) => {
      const repeated = started.filter((id) => later.has(id)).length;
      for (const id of started) later.add(id);
      return repeated;
    });
    t.diagnostic(`calls repeated per kill: at most ${Math.max(...repeats)}`);
    assert.ok(Math.max(...repeats) <= CONCURRENCY, String(repeats));
  });
}
