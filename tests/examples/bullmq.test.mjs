import assert from "node:assert/strict";
import { test } from "node:test";
import { startRedis } from "../support/redis-server.mjs";
import { output } from "./tools.mjs";

test("a BullMQ worker pauses its queue for a spent quota, and fails none of 500 jobs", async (t) => {
  const server = await startRedis();
  t.after(server.close);
  const printed = await output(["bullmq/main.ts"], { REDIS_URL: server.url });
  t.diagnostic(printed);
  assert.match(printed, /^paused for [1-9]\d* s more$/m);
  const [, refused] = /^500 completed, 0 failed, (\d+) calls refused$/m.exec(printed) ?? [];
  assert.ok(refused <= 20, printed);
});
