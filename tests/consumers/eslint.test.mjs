import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { test } from "node:test";
import { install, pack, tool } from "./project.mjs";

const project = await install((await pack()).tarball, ["eslint"]);
await writeFile(project.path("fanout.js"), "Promise.all(ids.map((id) => fetch(id)));");

const CONFIG = `[
  paceline.configs.recommended,
  { plugins: { paceline }, rules: { "paceline/no-unbounded-fanout": "warn" } },
]`;
const CONFIGS = {
  "lint.mjs": `import paceline from "paceline/eslint"; export default ${CONFIG};`,
  "lint.cjs": `const paceline = require("paceline/eslint"); module.exports = ${CONFIG};`,
};

for (const [name, text] of Object.entries(CONFIGS)) {
  test(`ESLint runs the rule from ${name}, with the plugin named twice`, async () => {
    await writeFile(project.path(name), text);
    const args = [tool("eslint/bin/eslint.js"), "--config", name, "--format", "json", "fanout.js"];
    const [{ messages }] = await project.report("node", args);
    assert.deepEqual(
      messages.map(({ ruleId }) => ruleId),
      ["paceline/no-unbounded-fanout"],
    );
  });
}

test("the plugin is one file, and loads no core", async () => {
  const script = 'require("paceline/eslint"); Object.keys(require.cache).length';
  assert.equal(await project.report("node", ["--print", script]), 1);
});

test("the plugin's types fit ESLint's", async () => {
  const options = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext"];
  const args = [tool("typescript/bin/tsc"), ...options, "types/eslint.mts"];
  assert.equal(await project.run("node", args), "");
});
