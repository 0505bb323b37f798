import assert from "node:assert/strict";
import { test } from "node:test";
import { output } from "./tools.mjs";

test("OpenTelemetry gets latency, queue wait, failures and the pace", async () => {
  const printed = await output(["opentelemetry/main.ts"]);
  const figures = (pattern) => new RegExp(`^paceline.${pattern}$`, "m").exec(printed).slice(1);

  const [served, latency] = figures("latency lane=request \\S+ kind=ok count=(\\d+) sum=(\\d+)");
  assert.equal(served, "59");
  // Each takes 20 ms or more, less what timers lose to rounding.
  assert.ok(latency >= 59 * 18, latency);
  assert.deepEqual(figures("latency lane=task \\S+ kind=permanent count=(\\d+) sum=\\d+"), ["1"]);
  // Sixty calls at twenty a second.
  assert.ok(figures("queued lane=request \\S+ count=60 sum=(\\d+)")[0] > 1000, printed);
  assert.ok(figures("pace lane=request \\S+ ([\\d.]+)")[0] > 0, printed);
});
