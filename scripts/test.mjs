// With no arguments, builds and runs every suite. Otherwise runs the named suites on the last
// build: "rust", "behaviour" (tests/*.test.mjs) or a folder of tests/.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { needChromium, needModernNode, needPackages, needRedis, needRust } from "./setup.mjs";
import { root, run } from "./shell.mjs";

const BACKENDS = ["native", "wasm"];

/** What a suite needs beyond its own packages, and whether it chooses its runtimes itself. */
const SUITES = {
  consumers: { needs: [needChromium], once: true },
  docs: { once: true },
  examples: { needs: [needChromium, () => needPackages("examples")], once: true },
  store: { needs: [needRedis] },
  workers: { once: true },
};

const named = process.argv.slice(2);
needModernNode();
if (named.length === 0) run("node", ["scripts/build.mjs"]);
needPackages("tests");

const folders = readdirSync(join(root, "tests"), { withFileTypes: true })
  .filter((entry) => entry.isDirectory() && testFiles(join("tests", entry.name)).length > 0)
  .map((entry) => entry.name);

for (const suite of named.length > 0 ? named : ["rust", "behaviour", ...folders]) {
  if (suite === "rust") {
    needRust();
    run("cargo", ["test", "--quiet", "--package", "paceline-core"]);
  } else {
    runFolder(suite === "behaviour" ? "tests" : join("tests", suite), SUITES[suite]);
  }
}

function runFolder(folder, { needs = [], once = false } = {}) {
  const files = testFiles(folder);
  if (files.length === 0) throw new Error(`There are no tests in ${folder}`);
  needPackages(folder);
  for (const need of needs) need();
  for (const backend of once ? [""] : BACKENDS) {
    console.log(`\n# ${folder} ${backend}`);
    run("node", ["--test", "--test-reporter=spec", ...files], {
      env: { ...process.env, PACELINE_BACKEND: backend },
    });
  }
}

function testFiles(folder) {
  const names = existsSync(join(root, folder)) ? readdirSync(join(root, folder)) : [];
  return names.filter((name) => name.endsWith(".test.mjs")).map((name) => join(folder, name));
}
