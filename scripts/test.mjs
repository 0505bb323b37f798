// With no arguments, builds and runs every suite. Otherwise runs the named suites on the last
// build: "rust", a folder of tests/, or "behaviour", which is every folder not in SUITES.
import { readdirSync, statSync } from "node:fs";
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

const needTools = () => needPackages("tests");

/** The folders that are slow or need more than Node, and whether each chooses its runtimes itself. */
const SUITES = {
  consumers: { needs: [needTools, needChromium, needOldestNode], once: true },
  crash: {},
  docs: { once: true },
  eslint: { needs: [needTools], once: true },
  examples: {
    needs: [needTools, needChromium, needRedis, () => needPackages("examples")],
    once: true,
  },
  "fake-timers": { needs: [needTools] },
  // It compiles everything again in a clone of its own, which takes minutes.
  install: { needs: [needTools], once: true, onlyWhenNamed: true },
  sdk: { needs: [needTools] },
  store: { needs: [needTools, needRedis] },
  workers: { needs: [needTools], once: true },
};

const named = process.argv.slice(2);
needModernNode();
if (named.length === 0) run("node", ["scripts/build.mjs"]);

const behaviour = readdirSync(join(root, "tests")).filter((name) => !(name in SUITES));
const others = Object.keys(SUITES).filter((name) => !SUITES[name].onlyWhenNamed);

const results = [];
for (const suite of named.length > 0 ? named : ["rust", "behaviour", ...others]) {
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
    runFolders(suite, suite === "behaviour" ? behaviour : [suite], SUITES[suite]);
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

function runFolders(suite, folders, { needs = [], once = false } = {}) {
  const files = folders.flatMap((name) => testFiles(join("tests", name)));
  if (files.length === 0) throw new Error(`There are no tests in tests/${suite}`);
  for (const need of needs) need();
  for (const backend of once ? [""] : BACKENDS) {
    record(`${suite} ${backend}`, "node", [...NODE_TEST, ...files], {
      env: { ...process.env, PACELINE_BACKEND: backend },
    });
  }
}

function testFiles(folder) {
  const isFolder = statSync(join(root, folder), { throwIfNoEntry: false })?.isDirectory();
  const names = isFolder ? readdirSync(join(root, folder)) : [];
  return names.filter((name) => name.endsWith(".test.mjs")).map((name) => join(folder, name));
}
