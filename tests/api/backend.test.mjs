import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as imported from "paceline";

test("the backend that PACELINE_BACKEND names is the one that runs", () => {
  assert.equal(imported.backend(), process.env.PACELINE_BACKEND || "native");
});

test("import and require give the same copy of every export", () => {
  assert.deepEqual({ ...createRequire(import.meta.url)("paceline") }, { ...imported });
});
