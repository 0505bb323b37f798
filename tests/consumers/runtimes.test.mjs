import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { readdir, rm, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { expected, install, pack, tool } from "./project.mjs";

const { tarball } = await pack();
const whole = await install(tarball, ["vitest", "@jest", "jest-environment-jsdom"]);
const withoutAddon = await install(tarball);
await rm(withoutAddon.path("node_modules/paceline/dist/native"), { recursive: true });

const [BUN] = globSync(tool("@oven/bun-*/bin/bun*"));
const [DENO] = globSync(tool("@deno/*/deno*"));
const NODES = { 20: process.env.NODE_20, [Number.parseInt(process.versions.node, 10)]: "node" };

for (const [version, node] of Object.entries(NODES)) {
  for (const script of ["import.mjs", "require.cjs"]) {
    test(`Node ${version} runs ${script} on the addon, and on wasm when told to`, async () => {
      assert.match(await whole.run(node, ["--version"]), new RegExp(`^v${version}\\.`));
      assert.deepEqual(await whole.report(node, [script]), expected("native"));
      const forced = await whole.report(node, [script], { PACELINE_BACKEND: "wasm" });
      assert.deepEqual(forced, expected("wasm"));
    });

    test(`Node ${version} runs ${script} on wasm when the addon is deleted`, async () => {
      assert.deepEqual(await withoutAddon.report(node, [script]), expected("wasm"));
    });
  }

  test(`on Node ${version}, each worker thread has an engine of its own`, async () => {
    assert.deepEqual(await whole.report(node, ["threads.mjs"]), Array(4).fill(expected("native")));
  });
}

test("an addon that cannot load gives way to wasm", async () => {
  const damaged = await install(tarball);
  const addons = damaged.path("node_modules/paceline/dist/native");
  for (const name of await readdir(addons)) await writeFile(`${addons}/${name}`, "not a library");
  assert.deepEqual(await damaged.report("node", ["import.mjs"]), expected("wasm"));
});

test("where addons are forbidden, Node runs on wasm", async () => {
  assert.deepEqual(await whole.report("node", ["--no-addons", "import.mjs"]), expected("wasm"));
});

test("PACELINE_BACKEND fails loudly when it cannot be obeyed", async () => {
  const run = (PACELINE_BACKEND) => withoutAddon.run("node", ["import.mjs"], { PACELINE_BACKEND });
  await assert.rejects(run("native"), /the addon could not be loaded/);
  await assert.rejects(run("rust"), /must be "native" or "wasm"; received "rust"/);
  assert.deepEqual(JSON.parse(await run(" WASM ")), expected("wasm"));
});

for (const script of ["import.mjs", "require.cjs"]) {
  test(`Bun runs ${script} on the addon, and on wasm without it`, async () => {
    assert.deepEqual(await whole.report(BUN, [script]), expected("native"));
    assert.deepEqual(await withoutAddon.report(BUN, [script]), expected("wasm"));
  });
}

test("Deno runs on wasm, with no permission", async () => {
  const env = { DENO_DIR: whole.path(".deno") };
  assert.deepEqual(await whole.report(DENO, ["run", "import.mjs"], env), expected("wasm"));
});

for (const [name, program, args] of [
  ["Deno", DENO, ["run", "--allow-net=127.0.0.1"]],
  ["Bun", BUN, []],
]) {
  test(`${name}'s own resends, redirects and timeout send no POST twice`, async () => {
    const env = { DENO_DIR: whole.path(".deno"), BUN_CONFIG_HTTP_IDLE_TIMEOUT: "1" };
    const tries = await whole.report(program, [...args, "resend.mjs"], env);
    assert.deepEqual(tries, { lost: 1, redirected: 1, slow: 1 });
  });
}

const ONLY_HERE = [`--allow-fs-read=${whole.path()}`, `--allow-fs-write=${whole.path()}`];

for (const [name, [program, ...args]] of Object.entries({
  "Node, allowed one folder": ["node", "--permission", ...ONLY_HERE],
  "Node 20, allowed one folder": [NODES[20], "--experimental-permission", ...ONLY_HERE],
  "Deno, allowed one folder": [DENO, "run", "--allow-read=.", "--allow-write=."],
  Bun: [BUN],
})) {
  test(`a checkpoint resumes, and is locked, in ${name}`, async () => {
    const env = { DENO_DIR: whole.path(".deno") };
    const run = (text) => whole.report(program, [...args, "checkpoint.mjs", name, text], env);
    for (const text of ["first", "second"]) {
      assert.deepEqual(await run(text), [{ text: "first", isLocked: true }]);
    }
  });
}

test("Vitest runs on the addon", async () => {
  const args = [tool("vitest/vitest.mjs"), "run", "--testTimeout=60000"];
  const printed = await whole.run("node", args, { EXPECTED: JSON.stringify(expected("native")) });
  assert.match(printed, /2 passed/);
});

const JEST = {
  "its Node environment": { backend: "native", config: { testEnvironment: "node" } },
  jsdom: { backend: "native", config: { testEnvironment: "jsdom" } },
  'jsdom, resolving without the "node" condition as earlier versions do': {
    backend: "wasm",
    config: {
      testEnvironment: "jsdom",
      moduleNameMapper: {
        "^paceline$": "<rootDir>/node_modules/paceline/dist/cjs/index.portable.cjs",
      },
    },
  },
};

for (const [setting, { backend, config }] of Object.entries(JEST)) {
  test(`Jest runs on the ${backend} backend in ${setting}`, async () => {
    const common = { testMatch: ["**/*.jest.cjs"], testTimeout: 60_000, cacheDirectory: ".jest" };
    const args = [
      tool("jest/bin/jest.js"),
      "--json",
      "-c",
      JSON.stringify({ ...common, ...config }),
    ];
    const results = await whole.report("node", args, { EXPECTED: JSON.stringify({ backend }) });
    assert.equal(results.numPassedTests, 1);
  });
}
