import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { scratchPath } from "../support/scratch.mjs";
import { scriptedServer } from "../support/scripted-server.mjs";
import { devServer, WRANGLER_OFFLINE } from "../support/servers.mjs";

test("R2 takes the body of limiter.fetch, as it takes that of fetch", async (t) => {
  const body = randomBytes(3_000_000);
  const origin = await scriptedServer(t, { body, headers: { "content-length": body.length } });
  const config = scratchPath(t, "wrangler.json");
  const settings = {
    name: "copier",
    main: join(import.meta.dirname, "r2-worker.mjs"),
    compatibility_date: "2026-12-01",
    r2_buckets: [{ binding: "BUCKET", bucket_name: "copies" }],
  };
  writeFileSync(config, JSON.stringify(settings));
  const wrangler = join(import.meta.dirname, "../node_modules/wrangler/wrangler-dist/cli.js");
  const url = await devServer(
    t,
    [wrangler, "dev", "--ip", "127.0.0.1", "--port", "0", "--inspector-port", "0"],
    { cwd: dirname(config), env: { ...WRANGLER_OFFLINE, XDG_CONFIG_HOME: dirname(config) } },
  );
  const copy = Buffer.from(await (await fetch(`${url}/?from=${origin.url}`)).arrayBuffer());
  assert.ok(copy.equals(body), copy.toString("utf8", 0, 200));
});
