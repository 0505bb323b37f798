// Real rate limiters on loopback. Each start gives `{ url, close }` with a fresh budget.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { rateLimit } from "express-rate-limit";

/** How long the application takes over a request. */
export const LATENCY = 200;

async function serve(...middleware) {
  const app = express().get("/", ...middleware, (_, res) =>
    setTimeout(() => res.end("ok"), LATENCY),
  );
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { port, url: `http://127.0.0.1:${port}/`, close };
}

export const startExpress = (options) => serve(rateLimit(options));

export async function startNginx({ perSecond, burst }) {
  const [upstream, reserved] = await Promise.all([serve(), serve()]);
  const folder = mkdtempSync(join(tmpdir(), "paceline-nginx-"));
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const config = `
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off;
      ${temporary.map((name) => `${name}_temp_path .;`).join(" ")}
      limit_req_zone $binary_remote_addr zone=api:1m rate=${perSecond}r/s;
      server {
        listen 127.0.0.1:${reserved.port};
        location / {
          limit_req zone=api ${burst > 0 ? `burst=${burst} nodelay` : ""};
          limit_req_status 429;
          proxy_pass ${upstream.url};
        }
      }
    }`;
  writeFileSync(join(folder, "nginx.conf"), config);
  await reserved.close();
  const args = ["-p", folder, "-c", "nginx.conf", "-e", "error.log"];
  const nginx = spawn("nginx", args, { stdio: "inherit" });
  const exited = once(nginx, "exit");
  while (!(await accepts(reserved.port))) {
    if (nginx.exitCode !== null) throw new Error(`nginx did not start; see ${folder}/error.log`);
    await sleep(50);
  }
  async function close() {
    nginx.kill();
    await Promise.all([exited, upstream.close()]);
    rmSync(folder, { recursive: true });
  }
  return { url: reserved.url, close };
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
