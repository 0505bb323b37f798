import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { checkout, expected, install } from "../consumers/project.mjs";

test("npm install of the last commit, from its git URL, builds a working package", async () => {
  const project = await install(`git+${pathToFileURL(checkout)}`);
  assert.deepEqual(await project.report("node", ["import.mjs"]), expected("native"));
  const forced = await project.report("node", ["require.cjs"], { PACELINE_BACKEND: "wasm" });
  assert.deepEqual(forced, expected("wasm"));
});
