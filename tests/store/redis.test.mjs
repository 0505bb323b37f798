import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis as Upstash } from "@upstash/redis";
import { Cluster, Redis } from "ioredis";
import { createLimiter, mapLimit } from "paceline";
import { PacelineStore } from "paceline/cloudflare";
import { redisStore } from "paceline/redis";
import { fakeClock, mockVendor } from "paceline/testing";
import { createClient, createCluster } from "redis";
import { SCRIPT } from "../../npm/redis/script.ts";
import { freePort, startRedis } from "../support/redis-server.mjs";
import { range } from "./simulation.mjs";

const server = await startRedis();
const client = new Redis(server.url);
after(() => client.quit().then(server.close));

/** Runs a batch on each store at once, and gives the most calls that were in flight. */
async function peakOf(stores, options) {
  const vendor = mockVendor({ latency: 20 });
  const batch = (store) =>
    mapLimit(range(30), createLimiter({ concurrency: 4, ...options, store }), (n) =>
      vendor.call(n),
    );
  await Promise.all(stores.map(batch));
  return vendor.peak;
}

test("a server that has just started grants nothing for 2 s", async (t) => {
  const fresh = await startRedis();
  const startedAt = performance.now();
  const own = new Redis(fresh.url);
  t.after(() => own.quit().then(fresh.close));
  await createLimiter({ concurrency: 1, store: redisStore(own, { name: "a" }) }).run(() => {});
  assert.ok(performance.now() - startedAt > 1900);
});

test("one name is one limit, and another name another", async () => {
  const named = (name) => redisStore(client, { name });
  assert.equal(await peakOf([named("same"), named("same")]), 4);
  assert.equal(await peakOf([named("{a}"), named("%7Ba%7D")]), 8);
});

test("every key expires", async () => {
  await client.flushall();
  // So that the server shows no sign of having lost keys.
  await client.config("RESETSTAT");
  const vendor = mockVendor({ faults: [{ status: 429, waitMs: 1000 }] });
  const store = redisStore(client, { name: "expiry", lease: 1000 });
  const limiter = createLimiter({ concurrency: 2, requestsPerSecond: 5, store });
  await assert.rejects(limiter.run(() => vendor.call(1)));
  const keys = ["paceline:{expiry}:holds", "paceline:{expiry}:leases"];
  assert.deepEqual((await client.keys("*")).sort(), keys);
  // The notes that tell other replicas of the refusal are kept for 3 s.
  await sleep(3500);
  assert.deepEqual(await client.keys("*"), []);
});

for (const [loss, lose] of [
  ["FLUSHALL", (own) => own.flushall()],
  ["FLUSHDB", (own) => own.flushdb()],
  [
    "eviction",
    async (own) => {
      await own.config("SET", "maxmemory", 1);
      while (await own.dbsize()) await sleep(5);
      await own.config("SET", "maxmemory", 0);
    },
  ],
]) {
  test(`after ${loss}, a newcomer takes no slot that a running call holds`, async (t) => {
    const fresh = await startRedis(["--maxmemory-policy", "allkeys-lru"]);
    const own = new Redis(fresh.url);
    t.after(() => own.quit().then(fresh.close));
    const vendor = mockVendor({ latency: ({ path }) => (path.includes("slow") ? 3000 : 10) });
    const start = (item) =>
      createLimiter({ concurrency: 1, store: redisStore(own, { name: "a" }) }).run(() =>
        vendor.call(item),
      );
    const slow = start("slow");
    while (vendor.inFlight === 0) await sleep(5);
    await sleep(400);
    await lose(own);
    await Promise.all([slow, start("quick")]);
    assert.equal(vendor.peak, 1);
    // Or each start from idle would be taken for another loss.
    assert.ok((await own.pttl("paceline:{a}:leases")) > 3_600_000);
  });
}

test("a server that has dropped its scripts is sent the script again", async () => {
  const store = redisStore(client, { name: "flush" });
  await peakOf([store]);
  await client.script("FLUSH");
  assert.equal(await peakOf([store], { maxWait: 5000 }), 4);
});

test("state of another format is left alone, and named in the error", async () => {
  const key = "paceline:{future}:leases";
  await client.hset(key, "state", '{"format":2}');
  const failure = await peakOf([redisStore(client, { name: "future" })], { maxWait: 300 }).catch(
    (error) => error,
  );
  assert.equal(failure.code, "STORE_UNAVAILABLE");
  assert.match(failure.cause.message, /stored state has format 2/);
  assert.deepEqual(await client.hgetall(key), { state: '{"format":2}' });
});

test("Upstash's HTTP client is refused at once, with what to use instead", () => {
  const upstash = new Upstash({ url: "https://redis.invalid", token: "unused" });
  assert.throws(() => redisStore(upstash, { name: "a" }), /TypeError: .*ioredis.*Upstash/);
});

test("a user who may not run TIME is told so at once, and served once that is mended", async (t) => {
  const rights = ["on", "nopass", "~paceline:*", "+@read", "+@write", "+@scripting"];
  await client.acl("SETUSER", "narrow", ...rights);
  const own = await createClient({
    url: server.url,
    username: "narrow",
    password: "any",
  }).connect();
  t.after(() => own.close());
  const store = redisStore(own, { name: "time" });
  const limiter = createLimiter({ concurrency: 4, maxWait: Infinity, store });
  const failure = await mapLimit(range(50), limiter, assert.fail).catch((error) => error);
  assert.equal(failure.code, "STORE_UNAVAILABLE");
  assert.match(failure.cause.message, /give the Redis user .*\+time/);

  await client.acl("SETUSER", "narrow", "+time");
  assert.deepEqual(await mapLimit(range(50), limiter, Number), range(50));
});

test("a user who may not run INFO can still share limits", async (t) => {
  await client.acl("SETUSER", "app", "on", "nopass", "~paceline:*", "+@all", "-@dangerous");
  const own = await createClient({ url: server.url, username: "app", password: "any" }).connect();
  t.after(() => own.close());
  assert.equal(await peakOf(range(2).map(() => redisStore(own, { name: "acl" }))), 4);
});

test("both cluster clients share a limit, whatever braces its name has", async (t) => {
  const node = await startRedis([
    ...["--cluster-enabled", "yes", "--cluster-port", await freePort()],
    ...["--cluster-announce-ip", "127.0.0.1"],
  ]);
  const admin = new Redis(node.url);
  await admin.cluster("ADDSLOTS", ...range(16_384));
  while (!(await admin.cluster("INFO")).includes("cluster_state:ok")) await sleep(50);
  const clients = [new Cluster([node.url]), createCluster({ rootNodes: [{ url: node.url }] })];
  await clients[1].connect();
  t.after(() =>
    Promise.all([admin.quit(), clients[0].quit(), clients[1].close()]).then(node.close),
  );
  const stores = clients.map((cluster) => redisStore(cluster, { name: "}odd{" }));
  assert.equal(await peakOf(stores, { maxWait: 5000 }), 4);
});

test("a call that ignores its timeout does not keep the process alive", async (t) => {
  const program = `
    import { Redis } from "ioredis";
    import { createLimiter } from "paceline";
    import { redisStore } from "paceline/redis";
    const client = new Redis("${server.url}");
    const limiter = createLimiter({ concurrency: 1, store: redisStore(client, { name: "exit" }) });
    await limiter.run(() => new Promise(() => {}), { timeout: 3000 }).catch(() => {});
    await client.quit();`;
  const options = { cwd: import.meta.dirname, stdio: "inherit", timeout: 25_000, signal: t.signal };
  const child = spawn(process.execPath, ["--input-type=module", "--eval", program], options);
  assert.deepEqual(await once(child, "exit"), [0, null]);
});

test("something that is no client is a TypeError", () => {
  assert.throws(() => redisStore(server.url, { name: "a" }), /^TypeError: client must be/);
  assert.throws(() => redisStore(client), /^TypeError: name must be/);
});

test("the script and the Durable Object give the same reply to 3,000 random requests", async (t) => {
  // Both are told the time, which is far enough ahead that the server expires nothing itself.
  const script = SCRIPT.replace('redis.call("TIME")', "{ ARGV[2], ARGV[3] }").replace(
    'redis.pcall("INFO", section)',
    "nil",
  );
  const clock = fakeClock({ now: Date.now() + 3_600_000 });
  t.after(clock.restore);
  const ignore = async () => {};
  const storage = { list: async () => new Map(), put: ignore, delete: ignore, setAlarm: ignore };
  const object = new PacelineStore({ storage });

  const below = (bound) => Math.floor(Math.random() * bound);
  const claim = (pool) => ({
    ...{ pool, used: below(3), keep: below(3), want: below(9), owed: below(2) * below(5) },
    ...{ waited: below(2000), ttl: 100 * below(60), isActive: below(4) > 0, isOutsized: !below(4) },
  });
  const cursors = new Map();
  for (const sequence of range(3000)) {
    clock.jumpWallClock(100 * (below(50) ? below(3) : below(80)));
    const replica = `r${below(5)}`;
    const request = JSON.stringify({
      ...{ format: 1, replica, sequence: sequence - (below(20) ? 0 : 9), term: 8000, grace: 2000 },
      ...{ isKnown: !below(10), cursor: cursors.get(replica) ?? 0 },
      settings: [below(30) ? 12 : 6, below(30) ? 0 : 7.5, 20, 0],
      claims: [0, 1, 2, 4].filter((pool) => pool === 1 || below(3)).map(claim),
      holds: below(10) ? [] : [{ scope: `1-${below(3)}`, isQuota: !below(2), ttl: 60_000 }],
    });
    const now = [Math.floor(Date.now() / 1000), (Date.now() % 1000) * 1000];
    const lua = await client.eval(script, 2, "{p}:a", "{p}:b", request, ...now).catch(() => {});
    const answer = await object.fetch({ json: async () => JSON.parse(request) });
    const reply = answer.ok ? await answer.json() : undefined;
    assert.deepEqual(lua && JSON.parse(lua.replaceAll("{}", "[]")), reply, `request ${sequence}`);
    if (reply) cursors.set(replica, reply.cursor);
  }
});
