// Each part is built only if what it is made from has changed.
// --quick: an incremental, lightly optimised core, and no declarations.
// --js: keeps the core that was last built, and makes no declarations.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildAddon, buildWasm } from "./build-core.mjs";
import { linkSelf, needPackages, needRust } from "./setup.mjs";
import { ask, root } from "./shell.mjs";
import { unlessUnchanged } from "./unchanged.mjs";

const { values } = parseArgs({ options: { quick: { type: "boolean" }, js: { type: "boolean" } } });

const crates = readdirSync(join(root, "crates")).flatMap((name) =>
  ["src", "build.rs", "Cargo.toml"].map((part) => join("crates", name, part)),
);
const coreScripts = ["scripts/build-core.mjs", "scripts/inline.mjs"];
const coreInputs = [...crates, ...coreScripts, "Cargo.toml", "Cargo.lock", "package-lock.json"];
const inputs = [
  "npm",
  "scripts/build-js.mjs",
  "package.json",
  "package-lock.json",
  "tsconfig.json",
];

needPackages(".");
linkSelf();
if (!values.js) {
  needRust();
  const settings = `${ask("rustc", ["-vV"])} ${!!values.quick}`;
  const outputs = ["dist/native", "npm/generated"];
  await unlessUnchanged("core", { inputs: coreInputs, outputs, settings }, () => {
    console.error("Building the Rust core. The first build takes a minute or two on two cores.");
    buildAddon(values);
    buildWasm(values);
  });
}
// Imported late, because the bundler may only just have been installed.
const { buildJs, buildTypes } = await import("./build-js.mjs");
await unlessUnchanged("js", { inputs, outputs: ["dist/esm", "dist/cjs"] }, buildJs);
if (!values.js && !values.quick) {
  await unlessUnchanged("types", { inputs, outputs: ["dist/types"] }, buildTypes);
}
