// What sharing a limit through Redis costs, beside bottleneck, and the load of 1,000 replicas.
// Run `npm run build` first, and `npm ci` in this folder.
import { needRedis } from "../scripts/setup.mjs";

needRedis();
const { startRedis } = await import("../tests/support/redis-server.mjs");
const { Redis } = await import("ioredis");
const { throughput } = await import("./store/throughput.mjs");
const { load } = await import("./store/load.mjs");

const server = await startRedis();
const client = new Redis(server.url);
try {
  await throughput(server, client);
  await load(client);
} finally {
  client.disconnect();
  await server.close();
}
