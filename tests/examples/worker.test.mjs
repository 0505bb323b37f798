import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { devServer, WRANGLER_OFFLINE } from "../support/servers.mjs";
import { bin, examples, scratchFolder } from "./tools.mjs";

test("under wrangler dev, 12 requests at once get every item with a peak of 4", async (t) => {
  const scratch = await scratchFolder(t);
  const url = await devServer(
    t,
    [
      ...[bin("wrangler/wrangler-dist/cli.js"), "dev", "--config", "worker/wrangler.jsonc"],
      ...["--ip", "127.0.0.1", "--port", "0", "--inspector-port", "0"],
      ...["--persist-to", join(scratch, "state")],
    ],
    { cwd: examples, env: { ...WRANGLER_OFFLINE, XDG_CONFIG_HOME: scratch } },
  );
  const get = async (path) => (await fetch(url + path)).json();

  await Promise.all(
    Array.from({ length: 12 }, async (_, request) => {
      const ids = Array.from({ length: 8 }, (_, n) => `${request}-${n}`);
      const expected = ids.map((id) => ({ id, item: { path: `/items/${id}` } }));
      assert.deepEqual(await get(`/?ids=${ids}`), expected);
    }),
  );
  assert.equal((await get("/vendor")).peak, 4);
  assert.equal((await fetch(url)).status, 400);
});
