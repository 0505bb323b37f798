import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { examples, scratchFolder } from "./tools.mjs";

/** Runs the backfill. After each line of its log that matches a cue, presses Ctrl-C when ready. */
async function backfill(t, folder, options) {
  const { tickets, latency, cues = [], isReady = () => true, PACELINE_BACKEND } = options;
  const flags = [
    "--checkpoint",
    join(folder, "run.jsonl"),
    "--tickets",
    tickets,
    "--latency",
    latency,
  ];
  const child = spawn(process.execPath, ["backfill/main.ts", ...flags], {
    cwd: examples,
    env: { ...process.env, PACELINE_BACKEND },
  });
  t.after(() => child.kill("SIGKILL"));
  const log = [];
  createInterface(child.stderr).on("line", async (line) => {
    log.push(line);
    if (!cues.some((cue) => cue.test(line))) return;
    while (child.exitCode === null && !isReady()) await sleep(20);
    child.kill("SIGINT");
  });
  const [chunks, [code]] = await Promise.all([child.stdout.toArray(), once(child, "close")]);
  const printed = chunks.join("");
  const [, done, now] = /^(\d+) of \d+ summarised; (\d+) just now/.exec(printed)?.map(Number) ?? [];
  return { code, done, now, printed, log: log.join("\n") };
}

const STARTED = /^0\/\d+, 0\/24 running$/;

for (const PACELINE_BACKEND of ["native", "wasm"]) {
  test(`after one Ctrl-C the backfill resumes and repeats no call (${PACELINE_BACKEND})`, async (t) => {
    const folder = await scratchFolder(t);
    const run = { tickets: 80, PACELINE_BACKEND };
    const file = join(folder, "run.jsonl");
    const isReady = () => existsSync(file) && readFileSync(file, "utf8").includes('"value"');
    const first = await backfill(t, folder, { ...run, latency: 1_500, cues: [STARTED], isReady });
    assert.equal(first.code, 130, first.log);
    assert.ok(first.done > 0 && first.done < 79, first.printed);
    assert.equal(first.now, first.done);
    assert.match(first.log, /stopping/);

    const second = await backfill(t, folder, { ...run, latency: 10 });
    assert.deepEqual([second.code, second.done, second.now], [0, 79, 79 - first.done], second.log);
    assert.match(second.printed, /^ticket-13 failed \(permanent\): 400/m);
    assert.match(second.log, new RegExp(`^79/80, 1 failed, ${first.done} restored`, "m"));
  });
}

test("a second Ctrl-C aborts calls that would take an hour, and a rerun makes them", async (t) => {
  const folder = await scratchFolder(t);
  const cues = [STARTED, /Ctrl-C again/];
  const first = await backfill(t, folder, { tickets: 10, latency: 3_600_000, cues });
  assert.deepEqual([first.code, first.done], [130, 0], first.log);
  assert.doesNotMatch(first.printed, /failed/);
  const second = await backfill(t, folder, { tickets: 10, latency: 10 });
  assert.deepEqual([second.code, second.done], [0, 10], second.log);
});
