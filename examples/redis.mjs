// Four processes that share one cap of 8. Each runs the same few lines, in `replica`.
import { fork } from "node:child_process";
import { once } from "node:events";
import { createLimiter, mapLimit } from "paceline";
import { redisStore } from "paceline/redis";
import { mockVendor } from "paceline/testing";
import { createClient } from "redis";

async function replica(api) {
  const client = createClient({ url: process.env.REDIS_URL ?? "redis://127.0.0.1:6379" });
  client.on("error", (error) => console.error(`Redis: ${error.message || error.code}`));
  await client.connect();

  const store = redisStore(client, { name: "example" });
  const limiter = createLimiter({ concurrency: 8, store });

  const ids = Array.from({ length: 50 }, (_, id) => id);
  const items = await mapLimit(ids, limiter, async (id, _index, call) => {
    const response = await call.fetch(`${api}/items/${id}`);
    return response.json();
  });
  console.log(`Process ${process.pid} fetched ${items.length} items`);
  await client.close();
}

async function fleet() {
  const vendor = mockVendor({ latency: 50 });
  const { url, close } = await vendor.listen();
  const children = Array.from({ length: 4 }, () => fork(import.meta.filename, [url]));
  await Promise.all(children.map((child) => once(child, "exit")));
  console.log(`The vendor saw ${vendor.count()} calls, at most ${vendor.peak} at once`);
  await close();
}

await (process.argv[2] ? replica(process.argv[2]) : fleet());
