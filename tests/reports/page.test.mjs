import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createLimiter, mapLimit } from "paceline";
import { writeReport } from "paceline/node";
import { chart, fakeClock } from "paceline/testing";
import { pooled } from "../support/pool.mjs";
import { range, sleep } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

/** The page of the limiter that `run` gives, on fake time. */
async function pageOf(t, run, options) {
  const clock = fakeClock();
  t.after(clock.restore);
  const report = (await clock.run(run())).report();
  clock.restore();
  const path = scratchPath(t, "report.html");
  await writeReport(path, JSON.parse(JSON.stringify(report)), options);
  return readFileSync(path, "utf8");
}

const drawn = (html) => [...new Set(html.match(/(?<=<path class=")\w+/g))].sort();

test("each member has its sends, refusals, pace and calls in flight, with outages and pauses", async (t) => {
  const html = await pageOf(t, async () => {
    const east = { outages: [{ from: 5000, to: 15_000, fault: 503 }] };
    const west = { limits: [{ requests: 10 }] };
    const { limiter, run } = pooled({ east, west }, { idempotent: true });
    setTimeout(limiter.pause, 20_000);
    setTimeout(limiter.resume, 23_000);
    await run("fetch", 1500);
    return limiter;
  });
  const [east, west] = ["east", "west"].map((name) =>
    drawn(html.split("<section>").find((it) => it.includes(`<bdi>${name}<`))),
  );
  for (const name of ["flight", "sent", "paused", "outage"]) assert.ok(east.includes(name), name);
  for (const name of ["flight", "sent", "refused", "limit"]) assert.ok(west.includes(name), name);
  assert.ok(!west.includes("outage"));
  assert.doesNotMatch(html, /NaN|undefined|Infinity|secret-|<script|src=|href=|url\(/);
});

test("names and titles stay text", async (t) => {
  const hostile = `</title></bdi><img src=x onerror="alert('&')">`;
  const run = async () => {
    const limiter = createLimiter({ concurrency: 4, perScope: () => ({ concurrency: 1 }) });
    await mapLimit(range(3), limiter, () => sleep(100), { scope: hostile });
    return limiter;
  };
  const html = await pageOf(t, run, { title: hostile });
  assert.doesNotMatch(html, /<img|onerror="|'&'/);
  // The title twice, the scope's heading, its limit and the advice.
  assert.equal(html.match(/&#60;img src=x/g).length, 5);
  const series = [
    { name: hostile, colour: hostile, shape: "bars", steps: [{ from: 0, to: 1, value: 1 }] },
  ];
  assert.doesNotMatch(chart({ label: hostile, width: 200, height: 99, spanMs: 1, series }), /<img/);
});

test("a million calls give a page under 30 KB", async (t) => {
  const html = await pageOf(t, async () => {
    const limiter = createLimiter({ concurrency: 16 });
    for (const _ of range(200)) {
      await mapLimit(range(5000), limiter, (item) => (item === 0 ? sleep(20_000) : item));
    }
    return limiter;
  });
  assert.match(html, /1,000,000 succeeded/);
  assert.ok(html.length < 30_000, `${html.length} bytes`);
});

test("a limiter that has made no call gives a page that says so", async (t) => {
  const path = scratchPath(t, "report.html");
  await writeReport(path, createLimiter({ concurrency: 1 }));
  assert.match(readFileSync(path, "utf8"), /No calls were made/);
});

test("a bad argument is a TypeError that names it", async (t) => {
  const [path, limiter] = [scratchPath(t), createLimiter({ concurrency: 1 })];
  await assert.rejects(writeReport(limiter, path), /TypeError: path must be/);
  await assert.rejects(writeReport(path, undefined), /TypeError: source must be/);
  await assert.rejects(writeReport(path, limiter, { titel: "" }), /unknown option "titel"/);
  await assert.rejects(writeReport(path, limiter, { title: 1 }), /TypeError: title must be/);
});
