// One process of a fleet. It runs a batch when told to, reports, and has to exit by itself.
import { once } from "node:events";
import { createLimiter, mapSettled } from "paceline";
import { fileStore } from "paceline/node";
import { redisStore } from "paceline/redis";

const { id, library, url, folder, store, limits } = JSON.parse(process.argv[2]);

async function connect() {
  const { createClient, Redis } = await import(library);
  const client =
    library === "redis" ? createClient({ url }) : new Redis(url, { lazyConnect: true });
  client.on("error", () => {});
  await client.connect();
  return client;
}

const client = folder ? undefined : await connect();
const limiter = createLimiter({
  ...limits,
  store: folder ? fileStore(folder, store) : redisStore(client, store),
});

// The first use of `fetch` takes long enough to blur the tests' timing.
await (await fetch("data:,")).text();
process.send("ready");
const [{ vendor, count }] = await once(process, "message");
const outcomes = await mapSettled(Array(count).keys(), limiter, async (item, _, call) => {
  const response = await call.fetch(`${vendor}/${id}/${item}`);
  await response.text();
  return response.status;
});
await client?.quit();
const results = outcomes.map(({ value, reason }) => value ?? String(reason));
process.send(results, () => process.disconnect());
