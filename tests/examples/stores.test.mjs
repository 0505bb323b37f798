import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { startRedis } from "../support/redis-server.mjs";
import { devServer, WRANGLER_OFFLINE } from "../support/servers.mjs";
import { bin, examples, output, scratchFolder } from "./tools.mjs";

test("the Redis example's four processes make 200 calls with a peak of 8", async (t) => {
  const server = await startRedis();
  t.after(server.close);
  const printed = await output(["redis.mjs"], { REDIS_URL: server.url });
  assert.equal(printed.match(/fetched 50 items/g).length, 4);
  assert.match(printed, /200 calls, at most 8 at once/);
});

test("under wrangler dev, the Durable Object example's two limiters peak at 4", async (t) => {
  const scratch = await scratchFolder(t);
  const url = await devServer(
    t,
    [
      ...[bin("wrangler/wrangler-dist/cli.js"), "dev", "--config", "durable-object/wrangler.jsonc"],
      ...["--ip", "127.0.0.1", "--port", "0", "--inspector-port", "0"],
      ...["--persist-to", join(scratch, "state")],
    ],
    { cwd: examples, env: { ...WRANGLER_OFFLINE, XDG_CONFIG_HOME: scratch } },
  );
  assert.deepEqual(await (await fetch(url)).json(), { items: 40, peak: 4 });
});
