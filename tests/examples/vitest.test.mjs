import assert from "node:assert/strict";
import { test } from "node:test";
import { bin, output } from "./tools.mjs";

for (const backend of ["native", "wasm"]) {
  test(`the Vitest suite passes on the ${backend} backend`, async () => {
    const args = [bin("vitest/vitest.mjs"), "run", "--root", "vitest", "--testTimeout=60000"];
    assert.match(await output(args, { PACELINE_BACKEND: backend }), /Tests +6 passed \(6\)/);
  });
}

test("the examples' types are right", async () => {
  assert.equal(await output(["../node_modules/typescript/bin/tsc", "--project", "."]), "");
});
