import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { range, sleep } from "../support/scenario.mjs";
import { devServer, WRANGLER_OFFLINE } from "../support/servers.mjs";
import { bin, examples, scratchFolder } from "./tools.mjs";

async function onNode(t) {
  const env = { ...process.env, PORT: "0" };
  const child = spawn(process.execPath, ["hono/node.ts"], { cwd: examples, env });
  const server = { child, printed: "", exited: once(child, "close") };
  t.after(() => child.kill("SIGKILL"));
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => (server.printed += chunk));
  }
  await Promise.race([once(child.stdout, "data"), server.exited]);
  server.url = /http:\S+/.exec(server.printed)?.[0] ?? assert.fail(server.printed);
  return server;
}

async function onWorkers(t) {
  const scratch = await scratchFolder(t);
  const args = [
    ...[bin("wrangler/wrangler-dist/cli.js"), "dev", "--config", "hono/wrangler.jsonc"],
    ...["--ip", "127.0.0.1", "--port", "0", "--inspector-port", "0"],
    ...["--persist-to", join(scratch, "state")],
  ];
  const env = { ...WRANGLER_OFFLINE, XDG_CONFIG_HOME: scratch };
  return { url: await devServer(t, args, { cwd: examples, env }) };
}

async function ask(url, tenant = "a") {
  const response = await fetch(`${url}/ask?q=why`, { headers: { "x-tenant": tenant } });
  const { status, headers } = response;
  return { status, retryAfter: headers.get("retry-after"), ...(await response.json()) };
}

const vendorOf = async (url) => (await fetch(`${url}/vendor`)).json();
const startJob = (url, count) => fetch(`${url}/jobs?documents=${count}`, { method: "POST" });

for (const [runtime, start] of Object.entries({ Node: onNode, Workers: onWorkers })) {
  test(`on ${runtime}, the Hono server keeps its cap of 8`, async (t) => {
    const { url } = await start(t);

    await t.test("a flood gets 503s with Retry-After, and a quiet tenant an answer", async () => {
      assert.equal((await ask(url)).status, 200);
      const flood = Promise.all(range(80).map(() => ask(url, "busy")));
      await sleep(300);
      assert.equal((await ask(url, "quiet")).status, 200);
      const answers = await flood;
      const refused = answers.filter(({ status }) => status === 503);
      const served = answers.filter(({ status }) => status === 200);
      t.diagnostic(`${served.length} served and ${refused.length} refused, of 80`);
      assert.ok(served.length >= 8 && refused.length >= 20);
      assert.ok(refused.every((it) => it.error === "OVERLOADED" && Number(it.retryAfter) >= 1));
    });

    await t.test(
      "a user is answered while a background job has most of its work left",
      async () => {
        const before = (await vendorOf(url)).calls;
        assert.equal((await startJob(url, 200)).status, 202);
        assert.equal((await ask(url)).status, 200);
        assert.ok((await vendorOf(url)).calls - before < 100);
      },
    );

    assert.equal((await vendorOf(url)).peak, 8);
  });
}

test("SIGTERM in mid-traffic loses no admitted request, and the process exits by itself", async (t) => {
  const server = await onNode(t);
  const { url, child, exited } = server;
  await startJob(url, 60);
  const admitted = Promise.all(range(4).map(() => ask(url)));
  // In the third round of calls, the agents are in the middle of their work.
  while ((await vendorOf(url)).calls <= 16) await sleep(10);
  child.kill("SIGTERM");
  await sleep(100);

  assert.deepEqual(await ask(url), { status: 503, retryAfter: "1", error: "CLOSED" });
  assert.deepEqual(
    (await admitted).map(({ status }) => status),
    [200, 200, 200, 200],
  );
  assert.deepEqual(await exited, [0, null]);
  assert.match(server.printed, /Summarised 60 documents/);
});
