// What mapLimit costs per item beside p-map where the core is wasm: in Chromium and in workerd.
// Run `npm run build` first, and `npm ci` in this folder.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { build } from "rolldown";
import { needChromium } from "../scripts/setup.mjs";

const workerd = createRequire(import.meta.url)("workerd");

needChromium();
console.log("Trivial tasks under a cap of 16: nanoseconds per item, best of 7 rounds\n");
print("Runtime", "Backend", "Items", "mapLimit", "p-map", "Ratio", "Plain pool");
for (const measure of [inChromium, inWorkerd]) {
  const { runtime, rows } = await measure();
  for (const { backend, size, mapLimit, "p-map": pMap, pool } of rows) {
    const ratio = `${(mapLimit / pMap).toFixed(2)}x`;
    print(runtime, backend, size, Math.round(mapLimit), Math.round(pMap), ratio, Math.round(pool));
  }
}

async function inChromium() {
  const code = await bundle("measure.mjs", "browser", { format: "iife", name: "bench" });
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"],
  });
  try {
    const page = await browser.newPage();
    await page.addScriptTag({ content: code });
    const rows = await page.evaluate("bench.measure()");
    return { runtime: `Chromium ${Number.parseInt(browser.version(), 10)}`, rows };
  } finally {
    await browser.close();
  }
}

async function inWorkerd() {
  const cwd = mkdtempSync(join(tmpdir(), "paceline-"));
  try {
    writeFileSync(join(cwd, "worker.js"), await bundle("worker.mjs", "workerd", { format: "esm" }));
    copyFileSync(join(import.meta.dirname, "../dist/esm/core.wasm"), join(cwd, "core.wasm"));
    writeFileSync(
      join(cwd, "config.capnp"),
      `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (services = [(name = "bench", worker = (
        compatibilityDate = "2026-12-01",
        modules = [
          (name = "worker.js", esModule = embed "worker.js"),
          (name = "core.wasm", wasm = embed "core.wasm"),
        ],
      ))]);`,
    );
    const options = { cwd, encoding: "utf8", stdio: "pipe" };
    const printed = execFileSync(workerd.default, ["test", "config.capnp"], options);
    return { runtime: `workerd ${workerd.version}`, rows: JSON.parse(printed) };
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

async function bundle(entry, condition, output) {
  const bundled = await build({
    input: join(import.meta.dirname, "runtimes", entry),
    resolve: { conditionNames: [condition, "import", "default"] },
    external: /\.wasm$/,
    output: { ...output, paths: (id) => (id.endsWith(".wasm") ? "./core.wasm" : id) },
    write: false,
  });
  return bundled.output[0].code;
}

function print(runtime, ...cells) {
  console.log(runtime.padEnd(22) + cells.map((cell) => String(cell).padStart(12)).join(""));
}
