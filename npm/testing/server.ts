import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Reset } from "./bodies.ts";
import { endpoint } from "./endpoint.ts";
import type { Outages } from "./outages.ts";
import type { Service } from "./service.ts";
import type { VendorServer } from "./types.ts";

/** Room for a whole `Promise.all` to connect at once, without the kernel pacing it. */
const BACKLOG = 8192;
const LONGEST_TIMER = 2 ** 31 - 1;

export async function listen(service: Service, port: number): Promise<VendorServer> {
  // Not an import, which a bundler for the browser would try to follow.
  const http = globalThis.process?.getBuiltinModule?.("node:http");
  if (!http) throw new Error("listen() needs Node's http module; use the vendor's fetch here");

  // An idle connection that the server closes can race the client's next request on it.
  const server = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    void respond(service, server, request, response);
  });
  const open = (port: number) => server.listen({ port, host: "127.0.0.1", backlog: BACKLOG });
  await process.getBuiltinModule("node:events").once(open(port), "listening");
  const taken = (server.address() as AddressInfo).port;
  let isOpen = true;
  const stopFollowing = follow(service.outages, (isRefusing) => {
    if (isOpen && isRefusing) server.close();
    else if (!isOpen && !isRefusing) open(taken);
    isOpen = !isRefusing;
  });
  const url = `http://127.0.0.1:${taken}`;
  return {
    ...endpoint(url, (input, init) => fetch(input, init)),
    close: () =>
      new Promise((resolve) => {
        stopFollowing();
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

/** Calls `apply` now, and whenever an outage may have begun or ended, until it is told to stop. */
function follow(outages: Outages, apply: (isRefusing: boolean) => void): () => void {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const update = () => {
    const now = performance.now();
    apply(outages.faultAt(now) === "refuse");
    const wait = outages.changeAfter(now) - now;
    clearTimeout(timer);
    if (wait < Infinity) timer = setTimeout(update, Math.min(wait, LONGEST_TIMER));
  };
  outages.watchers.add(update);
  update();
  return () => {
    outages.watchers.delete(update);
    clearTimeout(timer);
  };
}

async function respond(
  service: Service,
  server: Server,
  request: IncomingMessage,
  response: ServerResponse,
) {
  const { socket } = request;
  const connection = new AbortController();
  const hangUp = () => connection.abort();
  // The socket's "end" comes a turn before any "close": by then the client's next call is in.
  socket.once("end", hangUp).once("error", hangUp);
  response.once("close", () => {
    socket.off("end", hangUp).off("error", hangUp);
    if (!response.writableEnded) hangUp();
  });

  try {
    const { status, headers, body } = await service.serve({
      method: request.method ?? "GET",
      url: new URL(`http://127.0.0.1:${socket.localPort}${request.url}`),
      headers: request.headers as Record<string, string>,
      text: () => process.getBuiltinModule("node:stream/consumers").text(request),
      signal: connection.signal,
    });
    response.statusCode = status;
    if (!server.listening) response.setHeader("connection", "close");
    response.setHeaders(new Map(Object.entries(headers)));
    if (typeof body === "string") return void response.end(body);
    response.flushHeaders();
    const { once } = process.getBuiltinModule("node:events");
    for await (const piece of body) {
      if (!response.write(piece)) await once(response, "drain", { signal: connection.signal });
    }
    response.end();
  } catch (error) {
    if (connection.signal.aborted || socket.destroyed) response.destroy();
    else if (error instanceof Reset || response.headersSent) socket.resetAndDestroy();
    else response.writeHead(500, { "content-type": "text/plain" }).end(`mockVendor: ${error}`);
  }
}
