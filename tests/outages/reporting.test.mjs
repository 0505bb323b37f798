import assert from "node:assert/strict";
import { describe } from "node:test";
import { progressBar } from "paceline/node";
import { assertWithin, scenario, sleep } from "../support/scenario.mjs";
import { troubledBatch, WAYS } from "../support/troubled.mjs";

const DOWN = { outages: [{ from: 10_000, to: 70_000, fault: 502 }] };
const QUEUEING = [{ workers: 4 }, { concurrency: 64, count: 1000 }];

function logged() {
  const lines = [];
  return { lines, onProgress: progressBar({ stream: { write: (line) => lines.push(line) } }) };
}

/** Waits until just after the next answer. */
async function nextAnswer(vendor) {
  const answers = vendor.count(502);
  while (vendor.count(502) === answers) await sleep(100);
  await sleep(100);
}

for (const way of WAYS) {
  describe(way, () => {
    scenario("stats() says outage, with the time of the next test", async () => {
      const { vendor, limiter, outcomes } = troubledBatch(way, DOWN);
      await sleep(40_000);
      await nextAnswer(vendor);
      const { limitedBy, limitedUntil } = limiter.stats();
      assert.equal(limitedBy, "outage");
      const sent = vendor.count();
      await sleep(limitedUntil - Date.now() - 2);
      assert.equal(vendor.count(), sent);
      await sleep(4);
      assert.equal(vendor.count(), sent + 1);
      await outcomes;
      assert.equal(limiter.stats().limitedBy, undefined);
    });

    scenario(
      "each failed test is one outage event, and the next comes after its waitMs",
      async () => {
        const { events, outcomes, sentIn } = troubledBatch(way, DOWN);
        await outcomes;
        const tests = sentIn(15_000).slice(0, sentIn(15_000, 70_000).length + 1);
        const told = events.filter(({ type, at }) => type === "outage" && at >= tests[0].endedAt);
        assert.equal(told.length, tests.length - 1);
        for (const [n, { at, waitMs, scope }] of told.entries()) {
          assertWithin(tests[n + 1].startedAt - at - waitMs, -1, 1000, `the delay of test ${n}`);
          assert.equal(scope, way === "limiter.fetch" ? "https://vendor.test" : "");
        }
      },
    );

    scenario("the progress bar says outage and when the next test is, while it lasts", async () => {
      const { lines, onProgress } = logged();
      await troubledBatch(way, DOWN, { batch: { onProgress } }).outcomes;
      assert.match(
        lines.slice(2, 7).join(""),
        /^(160\/600, .*outage(, next test in \ds)?, .* 502\n){5}$/,
      );
      assert.match(lines.join(""), /outage, next test in \ds/);
      // The last line is followed by the summary, which does speak of it.
      const [first, beforeLast, last] = [lines[0], lines.at(-2), lines.at(-1).split("\n")[0]];
      assert.doesNotMatch(first + beforeLast + last, /outage/);
    });

    scenario(
      "stats() and a rate event say latency, with the calls that may be in flight",
      async () => {
        const { vendor, limiter, events, outcomes } = troubledBatch(way, ...QUEUEING);
        await sleep(90_100);
        const { limitedBy, source, concurrency } = limiter.stats();
        assert.deepEqual([limitedBy, source, concurrency], ["latency", "latency", vendor.inFlight]);
        const rate = events.findLast(({ type }) => type === "rate");
        assert.deepEqual([rate.source, rate.concurrency], ["latency", concurrency]);
        await outcomes;
      },
    );

    scenario("the progress bar says that the server is queueing", async () => {
      const { lines, onProgress } = logged();
      await troubledBatch(way, QUEUEING[0], { ...QUEUEING[1], batch: { onProgress } }).outcomes;
      assert.match(lines[9], /latency: the server is queueing/);
    });
  });
}
