import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { backend } from "paceline";
import { chaos } from "../support/chaos.mjs";

const SEEDS = Number(process.env.PACELINE_SEEDS ?? 400);
// Each backend's run of this file takes its own seeds, and plays them on both.
const from = backend() === "native" ? 0 : SEEDS;

async function play(forced, path) {
  const args = [`${import.meta.dirname}/../support/chaos.mjs`, from, from + SEEDS, path];
  const options = { env: { ...process.env, PACELINE_BACKEND: forced }, maxBuffer: Infinity };
  const { stdout } = await promisify(execFile)(process.execPath, args, options);
  const { backend: ran, traces } = JSON.parse(stdout);
  assert.deepEqual([ran, traces.length], [forced, SEEDS]);
  return traces;
}

test(`${SEEDS} seeds of chaos keep every rule, with one trace on both backends and both paths`, async () => {
  const runs = ["native", "wasm"].flatMap((forced) => [play(forced, "fast"), play(forced, "slow")]);
  const [first, ...others] = await Promise.all(runs);
  const differs = (trace, at) => others.some((other) => other[at] !== trace);
  assert.deepEqual(
    first.flatMap((trace, at) => (differs(trace, at) ? [from + at] : [])),
    [],
  );
});

for (const [name, seeds] of Object.entries({
  "an outage's last test can wait for a task of its own scope": [1002840, 1025029, 1031035],
  "a retry that the calmest member has failed goes to another": [1017592, 1023753, 1047544],
  "a nested call leaves another task's reservation alone": [261],
  "a refusal from a member's old URL does not pause its new one": [2093433],
})) {
  test(name, async () => {
    for (const seed of seeds) await assert.doesNotReject(chaos(seed));
  });
}
