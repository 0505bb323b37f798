import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { globSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { needPackages } from "../../scripts/setup.mjs";
import { root } from "../../scripts/shell.mjs";
import { scratchPath } from "../support/scratch.mjs";

const FENCE = /^( *)```(?:ts|typescript)\b.*\n([\s\S]*?)^\1```/gm;
const PACKAGE = /(?:from |import ?\(?|types=)"((?:@[\w.-]+\/)?[\w.-]+)["/]/g;

const compilerOptions = {
  strict: true,
  noEmit: true,
  skipLibCheck: true,
  target: "esnext",
  module: "nodenext",
  moduleDetection: "force",
  types: ["node"],
};

const read = (path) => readFileSync(join(root, path), "utf8").replaceAll("\r\n", "\n");

/** Each block is padded to its place on its page, so that an error's line number is the page's. */
const blocks = globSync(["README.md", "docs/**/*.md"], { cwd: root }).flatMap((page) => {
  const text = read(page);
  return Array.from(text.matchAll(FENCE), ({ 2: code, index }, number) => ({
    name: `${page}.${number + 1}.mts`,
    code: "\n".repeat(text.slice(0, index).split("\n").length) + code,
  }));
});

/** The docs are checked against the versions that the other suites run. */
function folderOf(name) {
  if (name === "paceline") return ".";
  const manifests = globSync(["package.json", "{tests,examples}/package.json"], {
    cwd: root,
  });
  const manifest = manifests.sort().find((path) => {
    const { dependencies, devDependencies } = JSON.parse(read(path));
    return name in { ...dependencies, ...devDependencies };
  });
  assert.ok(manifest, `the docs import "${name}", which no suite depends on`);
  return dirname(manifest);
}

function typeErrors(t, files) {
  const folder = scratchPath(t, "docs");
  const place = (path) => {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    return join(folder, path);
  };
  writeFileSync(place("tsconfig.json"), JSON.stringify({ compilerOptions }));
  for (const { name, code } of files) writeFileSync(place(name), code);

  const imported = files.flatMap(({ code }) =>
    Array.from(code.matchAll(PACKAGE), ([, name]) => name),
  );
  for (const name of new Set(["@types/node", ...imported])) {
    const home = folderOf(name);
    if (home !== ".") needPackages(home);
    symlinkSync(join(root, home, "node_modules", name), place(`node_modules/${name}`), "junction");
  }
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  const { stdout, stderr } = spawnSync(process.execPath, [tsc], { cwd: folder, encoding: "utf8" });
  return stdout + stderr;
}

test("every TypeScript block in the README and the docs type-checks", (t) => {
  assert.notEqual(blocks.length, 0);
  t.diagnostic(`${blocks.length} blocks`);
  assert.equal(typeErrors(t, blocks), "");
});

test("a block that misuses the API is caught", (t) => {
  const code = 'import { mapLimit } from "paceline";\nawait mapLimit([1], "4", String);';
  assert.match(typeErrors(t, [{ name: "wrong.mts", code }]), /^wrong\.mts\(2,/);
});
