import assert from "node:assert/strict";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { progressBar } from "paceline/node";

const MIDWAY = {
  total: 20_000,
  done: 9_990,
  restored: 5_000,
  failed: 10,
  skipped: 0,
  running: 3,
  waiting: 9_997,
  retries: 1,
  throttled: 2,
  rate: 41.2,
  concurrency: 8,
  elapsedMs: 61_000,
  etaMs: 243_000,
  limitedBy: "concurrency",
  state: "running",
};

process.env.TERM = "xterm";

function draw(terminal, ...changes) {
  const written = [];
  const onProgress = progressBar({ stream: { ...terminal, write: (text) => written.push(text) } });
  for (const change of changes) onProgress({ ...MIDWAY, ...change });
  return written;
}

const visible = (text) => stripVTControlCharacters(text).trim();

test("a log gets a plain line at the start, every 10 s, on stopping and at the end", () => {
  const lines = draw(
    {},
    ...[0, 5_000, 9_999, 10_000, 10_100].map((elapsedMs) => ({ elapsedMs })),
    { elapsedMs: 10_200, state: "stopping" },
    { elapsedMs: 3_720_000, state: "ended", skipped: 7 },
  );
  const details = "5,000 restored, 3/8 running, 41/s, 1 retry, 2 throttled";
  assert.deepEqual(lines, [
    `9,990/20,000, 10 failed, ${details}, ETA 4m03s\n`,
    `9,990/20,000, 10 failed, ${details}, ETA 4m03s\n`,
    `9,990/20,000, 10 failed, ${details}, stopping\n`,
    "9,990/20,000, 10 failed, 7 skipped, 5,000 restored, 41/s, 1 retry, 2 throttled, took 1h02m\n",
  ]);
});

test("a terminal gets one line, redrawn in place and ended with the batch", () => {
  const [first, last] = draw({ isTTY: true, columns: 160 }, {}, { state: "ended" });
  assert.match(visible(first), /^█{15}░{15} {2}50% 9,990\/20,000 .* ETA 4m03s$/);
  assert.ok(first.startsWith("\r") && !first.includes("\n"));
  assert.ok(last.startsWith("\r") && last.endsWith("\n"));
});

test("the line fits every width, and keeps the count and failures longest", () => {
  for (let columns = 2; columns <= 200; columns++) {
    const line = visible(draw({ isTTY: true, columns }, {})[0]);
    assert.ok(line.length < columns, line);
    if (columns >= 24) assert.match(line, /9,990\/20,000 {2}10 failed/);
  }
});

test("a wait shows its reason and how long is left", (t) => {
  t.mock.timers.enable({ apis: ["Date"] });
  const [line] = draw({}, { limitedBy: "throttled", limitedUntil: Date.now() + 30_000 });
  assert.match(line, /waiting 30s: throttled/);
});

test("an unknown total draws no bar, and an empty batch a full one", () => {
  const lines = draw({ isTTY: true }, { total: undefined }, { total: 0, done: 0, failed: 0 });
  assert.match(visible(lines[0]), /^9,990 done/);
  assert.match(visible(lines[1]), /^█+ 100% 0\/0/);
});

test("a bad or unknown option is a TypeError that names it", () => {
  assert.throws(() => progressBar({ stream: "stderr" }), /TypeError: stream .* "stderr"/);
  assert.throws(() => progressBar({ steam: process.stderr }), /TypeError: unknown option "steam"/);
});
