import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import * as imported from "paceline";

test("the backend that PACELINE_BACKEND names is the one that runs", () => {
  assert.equal(imported.backend(), process.env.PACELINE_BACKEND || "native");
});

test("import and require give the same copy of every export", () => {
  assert.deepEqual({ ...createRequire(import.meta.url)("paceline") }, { ...imported });
});

test("a panic in the addon is an error that can be caught, not the end of the process", () => {
  const addon = `../../dist/native/paceline-${process.platform}-${process.arch}.node`;
  const program = `
    const addon = { exports: {} };
    process.dlopen(addon, ${JSON.stringify(join(import.meta.dirname, addon))});
    const tooShort = new Float64Array(1);
    assert.throws(addon.exports.open(tooShort).exchange, /core panicked/);
    "alive"`;
  const { stdout } = spawnSync(process.execPath, ["--print", program], { encoding: "utf8" });
  assert.equal(stdout.trim(), "alive");
});
