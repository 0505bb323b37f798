// Serves the app on Node. On SIGTERM or Ctrl-C it finishes what it has admitted, and exits.
import type { Server } from "node:http";
import { serve } from "@hono/node-server";
import { createApp, limiter } from "./app.ts";

/** Less than the 30 s that Kubernetes allows before it kills a process. */
const GRACE = 25_000;

const address = { hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) };
const server = serve({ fetch: createApp().fetch, ...address }, ({ port }) =>
  console.log(`Ready on http://${address.hostname}:${port}`),
) as Server;

async function shutDown(): Promise<void> {
  // The port stays open meanwhile, so that a new request gets a 503 and not a reset.
  await limiter.close({ timeout: GRACE });
  // The last answers may still be on their way, and would each leave a connection open.
  server.keepAliveTimeout = 1;
  server.close();
}

process.once("SIGTERM", shutDown).once("SIGINT", shutDown);
