// With no arguments, builds and runs every suite. Otherwise runs the named suites on the last
// build: "rust", "behaviour" (tests/*.test.mjs) or a folder of tests/.
import { existsSync, readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import {
  needChromium,
  needModernNode,
  needOldestNode,
  needPackages,
  needRedis,
  needRust,
} from "./setup.mjs";
import { root, run, succeeds } from "./shell.mjs";

const BACKENDS = ["native", "wasm"];

/** Node's default leaves one core idle, which on a small machine is half of them. */
const NODE_TEST = [
  "--test",
  "--test-reporter=spec",
  `--test-concurrency=${availableParallelism()}`,
];

/** What a suite needs beyond its own packages, and whether it chooses its runtimes itself. */
const SUITES = {
  consumers: { needs: [needChromium, needOldestNode], once: true },
  docs: { once: true },
  examples: { needs: [needChromium, needRedis, () => needPackages("examples")], once: true },
  // It compiles everything again in a clone of its own, which takes minutes.
  install: { once: true, onlyWhenNamed: true },
  store: { needs: [needRedis] },
  workers: { once: true },
};

const named = process.argv.slice(2);
needModernNode();
if (named.length === 0) run("node", ["scripts/build.mjs"]);
needPackages("tests");

const folders = readdirSync(join(root, "tests"), { withFileTypes: true })
  .filter((entry) => entry.isDirectory() && testFiles(join("tests", entry.name)).length > 0)
  .map((entry) => entry.name)
  .filter((name) => !SUITES[name]?.onlyWhenNamed);

const results = [];
for (const suite of named.length > 0 ? named : ["rust", "behaviour", ...folders]) {
  if (suite === "rust") {
    needRust();
    record("rust", "cargo", [
      "test",
      "--quiet",
      "--profile",
      "quick",
      "--package",
      "paceline-core",
    ]);
  } else {
    runFolder(suite === "behaviour" ? "tests" : join("tests", suite), SUITES[suite]);
  }
}
console.log();
for (const { name, passed, seconds } of results) {
  console.log(`${passed ? "pass" : "FAIL"}  ${name.padEnd(24)}${seconds.toFixed(0).padStart(5)} s`);
}
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1;

/** A failure does not stop the run, so that one suite cannot hide the state of the others. */
function record(name, command, args, options) {
  console.log(`\n# ${name}`);
  const start = performance.now();
  const passed = succeeds(command, args, options);
  results.push({ name, passed, seconds: (performance.now() - start) / 1000 });
}

function runFolder(folder, { needs = [], once = false } = {}) {
  const files = testFiles(folder);
  if (files.length === 0) throw new Error(`There are no tests in ${folder}`);
  needPackages(folder);
  for (const need of needs) need();
  for (const backend of once ? [""] : BACKENDS) {
    record(`${folder} ${backend}`, "node", [...NODE_TEST, ...files], {
      env: { ...process.env, PACELINE_BACKEND: backend },
    });
  }
}

function testFiles(folder) {
  const names = existsSync(join(root, folder)) ? readdirSync(join(root, folder)) : [];
  return names.filter((name) => name.endsWith(".test.mjs")).map((name) => join(folder, name));
}
