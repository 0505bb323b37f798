import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { mockVendor } from "paceline/testing";
import { startRedis } from "../support/redis-server.mjs";

const server = await startRedis();
const admin = new Redis(server.url).on("error", () => {});
after(() => {
  admin.disconnect();
  return server.close();
});

const SLOW = { timeout: 90_000 };

async function until(isTrue) {
  while (!(await isTrue())) await sleep(10);
}

/** Processes that are ready to run a batch each, on the two client libraries in turn. */
async function startFleet(t, { size, concurrency, lease, ...vendorOptions }) {
  const vendor = mockVendor({ latency: 50, dialect: "retry-after-ms", ...vendorOptions });
  const { url, close } = await vendor.listen();
  t.after(close);
  const store = { name: t.name, lease };
  const start = async (_, id) => {
    const library = id % 2 ? "ioredis" : "redis";
    const setup = { id, library, url: server.url, store, limits: { concurrency } };
    const child = fork(new URL("replica.mjs", import.meta.url), [JSON.stringify(setup)]);
    t.after(() => child.kill("SIGKILL"));
    await once(child, "message");
    return {
      child,
      async run(count) {
        child.send({ vendor: url, count });
        const [[results], [code]] = await Promise.all([
          once(child, "message"),
          once(child, "exit"),
        ]);
        assert.deepEqual([results, code], [Array(count).fill(200), 0]);
      },
    };
  };
  const replicas = await Promise.all(Array.from({ length: size }, start));
  const records = async () =>
    (await admin.hkeys(`paceline:{${t.name}}:leases`)).filter((field) => field !== "state");
  return { vendor, replicas, records };
}

test("8 processes with a cap of 8 peak at 8, all get work, and all exit", SLOW, async (t) => {
  const { vendor, replicas, records } = await startFleet(t, { size: 8, concurrency: 8 });
  await Promise.all(replicas.map((replica) => replica.run(80)));
  assert.equal(vendor.peak, 8);
  const firstHalf = vendor.requests.slice(0, vendor.count() / 2);
  assert.equal(new Set(firstHalf.map(({ path }) => path.split("/")[1])).size, 8);
  assert.deepEqual(await records(), []);
});

test("a 429 that one of 8 processes sees pauses them all within 250 ms", SLOW, async (t) => {
  const faults = ({ index }) => (index === 120 ? { status: 429, waitMs: 2000 } : undefined);
  const { vendor, replicas } = await startFleet(t, { size: 8, concurrency: 8, faults });
  await Promise.all(replicas.map((replica) => replica.run(30)));
  const delays = vendor.requests.map(({ startedAt }) => startedAt - vendor.requests[120].endedAt);
  const last = Math.max(...delays.filter((delay) => delay < 1990));
  t.diagnostic(`the last call began ${Math.round(last)} ms after the 429`);
  assert.ok(last <= 250);
});

test("4 processes take turns under a rate that they learn, and all exit", SLOW, async (t) => {
  const setup = { size: 4, concurrency: 16, limits: [{ requests: 40 }], dialect: "none" };
  const { vendor, replicas, records } = await startFleet(t, setup);
  await Promise.all(replicas.map((replica) => replica.run(60)));
  const holds = await admin.zrange(`paceline:{${t.name}}:holds`, 0, -1);
  assert.ok(holds.some((hold) => hold.includes('"0-0-')));
  assert.deepEqual([vendor.count(200), await records()], [240, []]);
});

test("a killed process's slots are in use within 10 s, and its record goes", SLOW, async (t) => {
  const faults = ({ path }) => (path.startsWith("/0/") ? "hang" : undefined);
  const { vendor, replicas, records } = await startFleet(t, { size: 3, concurrency: 4, faults });
  const [victim, ...survivors] = replicas;
  void victim.run(100);
  await until(() => vendor.inFlight === 4);
  const work = Promise.all(survivors.map((replica) => replica.run(40)));
  await sleep(500);
  victim.child.kill("SIGKILL");
  const killedAt = performance.now();
  await work;
  const delay = vendor.requests[4].startedAt - killedAt;
  t.diagnostic(`its slots were in use again after ${Math.round(delay)} ms`);
  assert.ok(delay > 0 && delay < 10_000);
  assert.deepEqual([vendor.peak, await records()], [4, []]);
});

test("a process that is frozen past its lease wakes to no slot of its own", SLOW, async (t) => {
  let frozen;
  // Its first calls are still open when it is stopped, so that none is caught half sent.
  const latency = ({ index }) => {
    if (index === 3) frozen.child.kill("SIGSTOP");
    return index < 4 ? 1000 : 50;
  };
  const fleet = await startFleet(t, { size: 2, concurrency: 4, lease: 3000, latency });
  const { vendor, replicas } = fleet;
  frozen = replicas[0];
  const work = [frozen.run(60)];
  await until(() => vendor.count() === 4);
  work.push(replicas[1].run(160));
  await until(() => vendor.count() > 30);
  frozen.child.kill("SIGCONT");
  await Promise.all(work);
  assert.deepEqual([vendor.peak, vendor.count()], [4, 220]);
});

test("a server that restarts empty in mid-batch costs no item and no slot", SLOW, async (t) => {
  // Two calls outlast the restart, and a process that knows nothing of them joins just after it.
  const latency = ({ index }) => (index < 2 ? 8000 : 50);
  const { vendor, replicas } = await startFleet(t, { size: 4, concurrency: 6, latency });
  const [newcomer, ...others] = replicas;
  const work = others.map((replica) => replica.run(120));
  await until(() => vendor.count() > 40);
  await server.stop();
  await sleep(2500);
  await server.start();
  await Promise.all([...work, newcomer.run(60)]);
  assert.deepEqual([vendor.peak, vendor.count()], [6, 420]);
});
