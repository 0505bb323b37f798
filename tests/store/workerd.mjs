import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { build } from "rolldown";

const workerd = createRequire(import.meta.url)("workerd").default;

/** Real workerd, with `size` isolates of worker.mjs that can reach only `vendorUrl`. */
export async function startWorkers(t, { size, limits, vendorUrl }) {
  const cwd = mkdtempSync(join(tmpdir(), "paceline-"));
  mkdirSync(join(cwd, "disk"));
  copyFileSync(join(import.meta.dirname, "../../dist/esm/core.wasm"), join(cwd, "core.wasm"));
  await build({
    input: join(import.meta.dirname, "worker.mjs"),
    platform: "neutral",
    resolve: { conditionNames: ["workerd", "import"] },
    external: [/^cloudflare:/, /\.wasm$/],
    output: { file: join(cwd, "worker.js"), paths: (id) => id.replace(/.*\/(?=core\.wasm)/, "./") },
  });

  const ids = Array.from({ length: size }, (_, id) => id);
  const service = (id, extra = "") => `(name = "w${id}", worker = (
    compatibilityDate = "2026-12-01",
    modules = [(name = "worker.js", esModule = embed "worker.js"),
               (name = "core.wasm", wasm = embed "core.wasm")],
    globalOutbound = "vendor", ${extra}
    bindings = [(name = "ID", text = "${id}"),
                (name = "LIMITS", json = ${JSON.stringify(JSON.stringify(limits))}),
                (name = "STORE", durableObjectNamespace =
                  (className = "EvictableStore", serviceName = "wstore"))]))`;
  const home = `durableObjectStorage = (localDisk = "disk"),
    durableObjectNamespaces = [(className = "EvictableStore", uniqueKey = "s", enableSql = true)],`;
  writeFileSync(
    join(cwd, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [${ids.map((id) => service(id))}, ${service("store", home)},
        (name = "disk", disk = (path = "disk", writable = true)),
        (name = "vendor", external = (address = "${new URL(vendorUrl).host}", http = ()))],
      sockets = [${ids.map((id) => `(name = "${id}", address = "127.0.0.1:0", service = "w${id}")`)}]);`,
  );

  const stdio = ["ignore", "inherit", "inherit", "pipe"];
  const child = spawn(workerd, ["serve", "config.capnp", "--control-fd=3"], { cwd, stdio });
  t.after(async () => {
    if (child.kill("SIGKILL")) await once(child, "exit");
    rmSync(cwd, { recursive: true, force: true });
  });
  const ports = new Map();
  for await (const line of createInterface(child.stdio[3])) {
    const { socket, port } = JSON.parse(line);
    if (ports.set(socket, port).size === size) break;
  }
  if (ports.size < size) throw new Error("workerd did not start");
  return ids.map((id) => async (path) => {
    const response = await fetch(`http://127.0.0.1:${ports.get(`${id}`)}${path}`);
    return response.ok ? response.json() : response.text();
  });
}
