import assert from "node:assert/strict";
import { test } from "node:test";
import { output } from "./tools.mjs";

test("two deployments and a standby on another provider finish a batch through an outage", async () => {
  const printed = await output(["pool/main.ts"]);
  assert.match(printed, /^300 of 300 done$/m);
  for (const name of ["east", "west", "claude"]) {
    assert.match(printed, new RegExp(`^${name}: [1-9]\\d* served`, "m"));
  }
});
