import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { checkout, emptyFolder, expected, install, NPM, output } from "../consumers/project.mjs";

for (const [name, [npm, ...first]] of Object.entries(NPM)) {
  test(`with ${name}, the README's steps make a working package of the last commit`, async () => {
    const clone = await emptyFolder();
    await output(clone, "git", ["clone", "--quiet", checkout, "."]);
    await output(clone, npm, [...first, "pack"]);
    const [tarball] = globSync(join(clone, "paceline-*.tgz"));
    const project = await install(tarball, [], NPM[name]);
    assert.deepEqual(await project.report("node", ["import.mjs"]), expected("native"));
    const forced = await project.report("node", ["require.cjs"], { PACELINE_BACKEND: "wasm" });
    assert.deepEqual(forced, expected("wasm"));
  });
}
