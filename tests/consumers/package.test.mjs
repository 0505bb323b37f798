import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { checkout, expected, install, NPM, pack, tool } from "./project.mjs";

const { tarball, files } = await pack();
const project = await install(tarball);
const manifest = JSON.parse(await readFile(project.path("node_modules/paceline/package.json")));
const specifiers = Object.keys(manifest.exports)
  .filter((path) => path !== "./package.json")
  .map((path) => `paceline${path.slice(1)}`);

function bundleForBrowsers(contents) {
  const stdin = { contents, resolveDir: project.path() };
  return build({ stdin, bundle: true, minify: true, format: "esm", write: false });
}

test("the package has no dependency and no install script", () => {
  const fields = Object.keys(manifest).filter((field) => /dependencies/i.test(field));
  assert.deepEqual(fields, ["devDependencies"]);
  assert.doesNotMatch(Object.keys(manifest.scripts).join(), /install/);
});

test("the tarball holds the build, its licence and changelog, and no source, test or tool", () => {
  const others = files.filter((path) => !/^(dist\/|README\.md$)/.test(path));
  assert.deepEqual(others.sort(), ["CHANGELOG.md", "LICENSE", "package.json"]);
});

test("npm 12, which refuses git URLs and install scripts, installs the tarball", async () => {
  const installed = await install(tarball, [], NPM["npm 12"]);
  assert.deepEqual(await installed.report("node", ["import.mjs"]), expected("native"));
});

test("publint finds nothing", async () => {
  const args = [tool("publint/src/cli.js"), "run", tarball, "--strict", "--level", "warning"];
  assert.match(await project.run("node", args), /All good/);
});

test("Are the Types Wrong finds nothing", async () => {
  const args = [tool("@arethetypeswrong/cli/dist/index.js"), tarball, "--no-definitely-typed"];
  assert.match(await project.run("node", args), /No problems found/);
});

const LATEST = join(checkout, "node_modules/typescript/bin/tsc");
const FOR_NODE = ["--module", "nodenext", "--lib", "es2023", "--types", "node"];
const NODE_TYPES = ["--typeRoots", tool("@types"), "types/node.mts"];
const COMPILERS = {
  "the latest TypeScript, with only Node's types,": [LATEST, ...FOR_NODE, ...NODE_TYPES],
  "the latest TypeScript, with only the DOM's,": [LATEST, "--module", "preserve"],
  "TypeScript 5": [tool("typescript/bin/tsc"), ...FOR_NODE, ...NODE_TYPES],
};

for (const [compiler, args] of Object.entries(COMPILERS)) {
  test(`${compiler} accepts the declarations and infers results and outcomes`, async () => {
    const strict = ["--strict", "--exactOptionalPropertyTypes", "--noEmit", "--target", "es2022"];
    const files = ["types/inference.mts", "types/portable.mts"];
    assert.equal(await project.run("node", [...args, ...strict, ...files]), "");
    // Apart, so that the files above are compiled without its `lib`.
    assert.equal(await project.run("node", [...args, ...strict, "types/disposal.mts"]), "");
  });
}

test("import and require give the same copy of every export of every subpath", async () => {
  const script = `
    for (const name of ${JSON.stringify(specifiers)}) {
      import(name).then((imported) => assert.deepStrictEqual({ ...imported }, { ...require(name) }));
    }`;
  assert.equal(await project.run("node", ["--eval", script]), "");
});

test("a subpath loads the core without the main entry", async () => {
  const script = `require("paceline/testing").reviewRetry({
    status: 200, attempt: 1, maxAttempts: 3,
    idempotent: true, writesSideEffect: false, honorsRetryAfter: true,
  })`;
  assert.match(await project.run("node", ["--print", script]), /trust/);
});

test("every subpath but paceline/node bundles for browsers, with no built-in module", async () => {
  for (const name of specifiers.filter((name) => name !== "paceline/node")) {
    const { warnings } = await bundleForBrowsers(`export * from "${name}";`);
    assert.deepEqual(warnings, []);
  }
});

test("the browser bundle of mapLimit, wasm included, is at most 205 KB gzipped", async (t) => {
  const { outputFiles } = await bundleForBrowsers('export { mapLimit } from "paceline";');
  const { length } = gzipSync(outputFiles[0].contents);
  t.diagnostic(`${length} bytes`);
  assert.ok(length <= 205_000, `${length} bytes`);
});

test("sideEffects names every module that chooses a loader, so that no bundler drops it", async () => {
  const loaders = [];
  for (const path of files.filter((name) => /^dist\/esm\/.*\.js$/.test(name))) {
    const code = await readFile(project.path(`node_modules/paceline/${path}`), "utf8");
    if (/^provide\w*Binding\(/m.test(code)) loaders.push(`./${path}`);
  }
  const named = manifest.sideEffects.filter((path) => !path.includes("*"));
  assert.deepEqual(named.sort(), loaders.sort());
});
