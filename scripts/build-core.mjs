import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { inlineModule } from "./inline.mjs";
import { root, run, tool } from "./shell.mjs";

const target = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");
const generated = join(root, "npm/generated");
const LIBRARY = { darwin: "libpaceline_node.dylib", win32: "paceline_node.dll" };

export function buildAddon({ quick }) {
  const profile = quick ? "quick" : "release";
  run("cargo", ["build", "--package", "paceline-node", "--profile", profile]);
  const addon = join(root, `dist/native/paceline-${process.platform}-${process.arch}.node`);
  mkdirSync(join(addon, ".."), { recursive: true });
  // Writing over a library that a running process has loaded would crash that process.
  rmSync(addon, { force: true });
  copyFileSync(join(target, profile, LIBRARY[process.platform] ?? "libpaceline_node.so"), addon);
}

/** Browsers get a lean core, built for size and without stores. It has the same surface, and so shares the glue. */
export function buildWasm({ quick }) {
  const lean = quick ? undefined : compileWasm("wasm-lean", ["--no-default-features"]);
  const whole = compileWasm(quick ? "quick" : "wasm", []);
  writeFileSync(join(generated, "inline.ts"), inlineModule(whole));
  writeFileSync(join(generated, "inline-lean.ts"), inlineModule(lean ?? whole));
}

function compileWasm(profile, features) {
  const triple = "wasm32-unknown-unknown";
  const build = ["build", "--package", "paceline-wasm", "--profile", profile, "--target", triple];
  // Panic locations would otherwise carry the builder's home folder to every visitor's browser.
  const cargoHome = process.env.CARGO_HOME ?? join(homedir(), ".cargo");
  const flags = JSON.stringify([`--remap-path-prefix=${cargoHome}=`]);
  run("cargo", [...build, ...features, "--config", `target.${triple}.rustflags=${flags}`]);
  const compiled = join(target, triple, profile, "paceline_wasm.wasm");
  run("cargo", ["run", "--quiet", "--package", "paceline-xtask", "--", compiled, generated]);
  // It describes the file as a module of functions; the runtimes that import it give it compiled.
  rmSync(join(generated, "core_bg.wasm.d.ts"));

  const wasm = join(generated, "core_bg.wasm");
  const passes = [
    ...["-Oz", "-Oz", "--strip-debug", "--strip-producers", "--strip-target-features"],
    // Small functions compress better, and so do neighbours by name, which are alike.
    ...["--one-caller-inline-max-function-size=30", "--reorder-functions-by-name"],
    // The lowest addresses are the far end of Rust's stack.
    "--low-memory-unused",
  ];
  if (profile !== "quick") tool("binaryen/bin/wasm-opt", [...passes, wasm, "-o", wasm]);
  return readFileSync(wasm);
}
