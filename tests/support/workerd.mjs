import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { build } from "rolldown";

/**
 * Real workerd, running `script` once for each of `isolates`, which maps a name to more of that
 * worker's configuration. They can reach only `vendorUrl`. Gives a `get(path)` for each name.
 */
export async function serveWorkers(t, { script, isolates, vendorUrl, date = "2026-12-01" }) {
  const cwd = mkdtempSync(join(tmpdir(), "paceline-"));
  mkdirSync(join(cwd, "disk"));
  copyFileSync(join(import.meta.dirname, "../../dist/esm/core.wasm"), join(cwd, "core.wasm"));
  await build({
    input: script,
    platform: "neutral",
    resolve: { conditionNames: ["workerd", "import"] },
    external: [/^cloudflare:/, /\.wasm$/],
    output: { file: join(cwd, "worker.js"), paths: (id) => id.replace(/.*\/(?=core\.wasm)/, "./") },
  });

  const names = Object.keys(isolates);
  const service = (name) => `(name = "${name}", worker = (
    compatibilityDate = "${date}",
    modules = [(name = "worker.js", esModule = embed "worker.js"),
               (name = "core.wasm", wasm = embed "core.wasm")],
    globalOutbound = "vendor", ${isolates[name]}))`;
  const socket = (name) => `(name = "${name}", address = "127.0.0.1:0", service = "${name}")`;
  writeFileSync(
    join(cwd, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [${names.map(service)},
        (name = "disk", disk = (path = "disk", writable = true)),
        (name = "vendor", external = (address = "${new URL(vendorUrl).host}", http = ()))],
      sockets = [${names.map(socket)}]);`,
  );

  const workerd = createRequire(script)("workerd").default;
  const stdio = ["ignore", "inherit", "inherit", "pipe"];
  const child = spawn(workerd, ["serve", "config.capnp", "--control-fd=3"], { cwd, stdio });
  t.after(async () => {
    if (child.kill("SIGKILL")) await once(child, "exit");
    rmSync(cwd, { recursive: true, force: true });
  });
  const getters = {};
  for await (const line of createInterface(child.stdio[3])) {
    const { socket: name, port } = JSON.parse(line);
    getters[name] = async (path) => {
      const response = await fetch(`http://127.0.0.1:${port}${path}`);
      return response.ok ? response.json() : response.text();
    };
    if (names.every((name) => name in getters)) return getters;
  }
  throw new Error("workerd did not start");
}
