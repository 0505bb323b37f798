import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const PROGRAM = ["valkey-server", "redis-server"].find(
  (name) => spawnSync(name, ["--version"]).status === 0,
);

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** A real server on loopback that keeps nothing on disk, and so restarts empty. */
export async function startRedis(settings = []) {
  if (!PROGRAM) throw new Error("Put valkey-server or redis-server on PATH");
  const port = await freePort();
  const dir = mkdtempSync(join(tmpdir(), "paceline-redis-"));
  const flags = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", dir, ...settings];
  let child;

  function start() {
    child = spawn(PROGRAM, flags.map(String), { stdio: ["ignore", "pipe", "inherit"] });
    return new Promise((resolve, reject) => {
      let log = "";
      child.stdout.on("data", (text) => /ready to accept/i.test((log += text)) && resolve());
      child.on("exit", () => reject(new Error(`${PROGRAM} did not start:\n${log}`)));
    });
  }

  async function stop() {
    if (child.kill("SIGKILL")) await once(child, "exit");
  }

  await start();
  const close = () => stop().then(() => rmSync(dir, { recursive: true, force: true }));
  return { port, url: `redis://127.0.0.1:${port}`, start, stop, close };
}
