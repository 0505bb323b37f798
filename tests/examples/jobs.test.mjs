import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { examples, scratchFolder } from "./tools.mjs";

/** Gives a function that runs the example on one checkpoint, and gives its requests and last line. */
async function example(t, name) {
  const checkpoint = join(await scratchFolder(t), "run.jsonl");
  return async ({ flags = [], killAt } = {}) => {
    const args = [`${name}/main.ts`, "--verbose", "--checkpoint", checkpoint, ...flags];
    const child = spawn(process.execPath, args, {
      cwd: examples,
      stdio: ["ignore", "pipe", "pipe"],
    });
    t.after(() => child.kill("SIGKILL"));
    const served = [];
    createInterface(child.stdout).on(
      "line",
      (line) => served.push(line) === killAt && child.kill("SIGKILL"),
    );
    const [log, [code, signal]] = await Promise.all([child.stderr.toArray(), once(child, "close")]);
    assert.equal(signal ?? code, killAt ? "SIGKILL" : 0, log.join(""));
    return { summary: killAt ? undefined : served.pop(), served };
  };
}

/** `size` is what a line of the log is for, and `most` is a cap's worth of that. */
for (const { name, killAt, size = () => 1, whole, most, summary } of [
  {
    name: "ingest",
    killAt: 9,
    size: (line) => Number(line.split(" ")[1]),
    whole: 4999,
    most: 4 * 128,
    summary: /^4999 of 5000 stored/,
  },
  { name: "crawl", killAt: 50, whole: 300, most: 8, summary: /^300 of 300 pages/ },
  { name: "eval", killAt: 35, whole: 200, most: 8, summary: /^100 of 100 graded/ },
]) {
  test(`the ${name} repeats at most a cap's worth for each kill -9`, async (t) => {
    const run = await example(t, name);
    const once = await (await example(t, name))();
    const total = ({ served }) => served.reduce((sum, line) => sum + size(line), 0);
    assert.equal(total(once), whole);
    const runs = [await run({ killAt }), await run({ killAt }), await run({ killAt }), await run()];
    assert.match(runs[3].summary, summary);
    const repeated = runs.reduce((sum, it) => sum + total(it), -whole);
    t.diagnostic(`${repeated} repeated over three kills`);
    assert.ok(repeated >= 0 && repeated <= 3 * most, `${repeated}`);
  });
}

test("the ingest pays for no embedding twice after a wrong database key", async (t) => {
  const run = await example(t, "ingest");
  assert.match((await run({ flags: ["--database-key", "wrong"] })).summary, /^0 of 5000 stored/);
  assert.deepEqual(await run(), { summary: "4999 of 5000 stored; 0 tokens just now.", served: [] });
});

test("the eval stops under its cap, and a rerun asks for no answer twice", async (t) => {
  const run = await example(t, "eval");
  const first = await run({ flags: ["--dollars", "0.01"] });
  const [, graded, spent] = /^(\d+) of 100 graded; \$([\d.]+)/.exec(first.summary).map(Number);
  assert.ok(graded > 0 && graded < 100 && spent <= 0.01, first.summary);
  const second = await run();
  assert.match(second.summary, /^100 of 100 graded/);
  assert.equal(first.served.length + second.served.length, 200);
});
