// Runs a server program on loopback, in a folder of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const running = new Set();
process.once("exit", () => {
  for (const child of running) child.kill();
});

/**
 * `setUp(port)` gives the program's `args`, the `files` to write first, and any `command`, `env`,
 * `stdio` or `uid` of its own. `stop` and `start` end the process and run it again on the same port.
 */
export async function startProgram(name, setUp) {
  const port = await freePort();
  const { command = name, args, files, env, stdio = "inherit", uid } = setUp(port);
  const cwd = mkdtempSync(join(tmpdir(), `paceline-${name}-`));
  if (uid) chownSync(cwd, uid, -1);
  for (const [file, text] of Object.entries(files)) writeFileSync(join(cwd, file), text);

  let child;
  async function start() {
    const started = (child = spawn(command, args, { cwd, env, stdio, uid }));
    running.add(started.once("exit", () => running.delete(started)));
    while (!(await accepts(port))) {
      if (!running.has(started)) throw new Error(`${name} did not start; see ${cwd}`);
      await sleep(20);
    }
  }
  // SIGINT is the quick shutdown of each server, which does not wait for requests.
  async function stop(signal = "SIGINT") {
    if (running.has(child) && child.kill(signal)) await once(child, "exit");
  }
  async function close() {
    await stop();
    rmSync(cwd, { recursive: true });
  }
  await start();
  return { url: `http://127.0.0.1:${port}/`, start, stop, close };
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

async function accepts(port) {
  const socket = connect(port, "127.0.0.1");
  const isOpen = await once(socket, "connect").then(
    () => true,
    () => false,
  );
  socket.destroy();
  return isOpen;
}
