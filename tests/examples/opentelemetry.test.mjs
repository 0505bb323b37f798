import assert from "node:assert/strict";
import { test } from "node:test";
import { output } from "./tools.mjs";

test("OpenTelemetry gets every attempt, 429, retry, pause and outcome", async () => {
  const printed = await output(["opentelemetry/main.ts"]);
  for (const line of [
    /^paceline.attempts lane=request \S+ 22$/m,
    /^paceline.attempts lane=task \S+ 20$/m,
    /^paceline.throttled lane=request \S+ 1$/m,
    /^paceline.retries lane=request \S+ kind=transient 1$/m,
    /^paceline.pause lane=request \S+ 1(\.\d+)?$/m,
    /^paceline.outcomes lane=task \S+ kind=ok 19$/m,
    /^paceline.outcomes lane=task \S+ kind=permanent 1$/m,
    /^paceline.calls state=waiting 0$/m,
  ]) {
    assert.match(printed, line);
  }
});
