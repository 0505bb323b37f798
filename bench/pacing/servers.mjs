// Real servers on loopback. Each start gives `{ url, close }` with a fresh budget. `latency` is how
// long the application takes over a request.

import { once } from "node:events";
import express from "express";
import { rateLimit } from "express-rate-limit";
import { RateLimiterMemory } from "rate-limiter-flexible";
import { needGunicorn, needHaproxy, needNginx, needUvicorn } from "../../scripts/setup.mjs";
import { startProgram } from "./program.mjs";

async function serve(latency, ...middleware) {
  const app = express().get("/", ...middleware, (_, res) =>
    setTimeout(() => res.end("ok"), latency),
  );
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { server, port, url: `http://127.0.0.1:${port}/`, close };
}

async function startProxy(name, latency, setUp) {
  const upstream = await serve(latency);
  const proxy = await startProgram(name, (port) => setUp(port, upstream.port));
  return { ...proxy, close: () => Promise.all([proxy.close(), upstream.close()]) };
}

export const startExpress = (latency, options) => serve(latency, rateLimit(options));

/** Node drops each connection beyond so many. None is kept open, so they are the requests at work. */
export async function startFewConnections(latency, most) {
  const started = await serve(latency, (_, response, next) => {
    response.set("connection", "close");
    next();
  });
  started.server.maxConnections = most;
  return started;
}

export function startFlexible(latency, options) {
  const limiter = new RateLimiterMemory(options);
  return serve(latency, (request, response, next) =>
    limiter.consume(request.ip).then(
      () => next(),
      () => response.sendStatus(429),
    ),
  );
}

/**
 * With no `perSecond` it only proxies. With no `status` it refuses with its default, 503.
 * Beyond `maxConns` requests at once it answers 502.
 */
export function startNginx(latency, { perSecond, burst, status, maxConns = 0 } = {}) {
  needNginx();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const limit = `
    limit_req_zone $binary_remote_addr zone=api:1m rate=${perSecond}r/s;
    limit_req zone=api ${burst > 0 ? `burst=${burst} nodelay` : ""};
    ${status ? `limit_req_status ${status};` : ""}`;
  return startProxy("nginx", latency, (port, upstream) => ({
    args: ["-p", ".", "-c", "nginx.conf", "-e", "error.log"],
    files: {
      "nginx.conf": `
        daemon off; master_process off; pid nginx.pid; events {}
        http {
          access_log off;
          ${temporary.map((name) => `${name}_temp_path .;`).join(" ")}
          ${perSecond ? limit : ""}
          upstream app { server 127.0.0.1:${upstream} max_conns=${maxConns}; }
          server {
            listen 127.0.0.1:${port};
            location / { proxy_pass http://app; }
          }
        }`,
    },
  }));
}

/** `rules` are lines of its `listen` section. */
export function startHaproxy(latency, rules) {
  needHaproxy();
  return startProxy("haproxy", latency, (port, upstream) => ({
    args: ["-db", "-f", "haproxy.cfg"],
    files: {
      "haproxy.cfg": `
        global
          maxconn 1024
        listen api
          mode http
          bind 127.0.0.1:${port}
          timeout connect 5s
          timeout client 60s
          timeout server 60s
          ${rules.join("\n")}
          server app 127.0.0.1:${upstream}\n`,
    },
  }));
}

/** Its default workers take one request each, and the rest wait in the socket's backlog. */
export function startGunicorn(latency, { workers }) {
  needGunicorn();
  return startProgram("gunicorn", (port) => ({
    args: [`--workers=${workers}`, `--bind=127.0.0.1:${port}`, "--log-file=error.log", "app:app"],
    files: {
      "app.py": [
        "import time",
        "def app(environ, start_response):",
        `    time.sleep(${latency / 1000})`,
        '    start_response("200 OK", [("Content-Length", "2")])',
        '    return [b"ok"]',
      ].join("\n"),
    },
  }));
}

/** It answers 503 once it has `limit` connections, counting the one that asks and any that are idle. */
export function startUvicorn(latency, limit) {
  needUvicorn();
  return startProgram("uvicorn", (port) => ({
    args: [
      ...["app:app", "--host=127.0.0.1", `--port=${port}`, `--limit-concurrency=${limit}`],
      ...["--lifespan=off", "--log-level=critical"],
    ],
    files: {
      "app.py": [
        "import asyncio",
        "async def app(scope, receive, send):",
        `    await asyncio.sleep(${latency / 1000})`,
        '    await send({"type": "http.response.start", "status": 200})',
        '    await send({"type": "http.response.body", "body": b"ok"})',
      ].join("\n"),
    },
  }));
}
