// `fileStore`, with real processes and a real server.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createLimiter } from "paceline";
import { fileStore } from "paceline/node";
import { mockVendor } from "paceline/testing";
import { failure, range, scenario, sleep as wait } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const SLOW = { timeout: 90_000 };

async function until(isTrue) {
  while (!isTrue()) await sleep(10);
}

async function startServer(t, options) {
  const vendor = mockVendor({ latency: 50, dialect: "retry-after-ms", ...options });
  const { url, close } = await vendor.listen();
  t.after(close);
  const folder = scratchPath(t, "store");
  async function startProcess(id, limits) {
    const setup = { id, folder, limits, store: { lease: 3000 } };
    const child = fork(new URL("replica.mjs", import.meta.url), [JSON.stringify(setup)]);
    t.after(() => child.kill("SIGKILL"));
    await once(child, "message");
    async function run(count) {
      child.send({ vendor: url, count });
      const [[results], [code]] = await Promise.all([once(child, "message"), once(child, "exit")]);
      assert.deepEqual([results, code], [Array(count).fill(200), 0]);
    }
    return { child, run };
  }
  return { vendor, folder, startProcess };
}

const mostWithin = ({ requests }, span) =>
  Math.max(
    ...requests.map(
      (first) =>
        requests.filter(
          (it) => it.startedAt >= first.startedAt && it.startedAt < first.startedAt + span,
        ).length,
    ),
  );

test("8 processes hold one cap and one ceiling, with one killed", SLOW, async (t) => {
  // Slow calls press on the cap, and then quick ones on the ceiling.
  const latency = ({ index }) => (index < 80 ? 400 : 10);
  const { vendor, folder, startProcess } = await startServer(t, { latency });
  const limits = { concurrency: 8, requestsPerSecond: 40 };
  const [victim, ...others] = await Promise.all(range(8).map((id) => startProcess(id, limits)));
  void victim.run(1000);
  const work = Promise.all(others.map((it) => it.run(50)));
  await until(() => vendor.count() > 40 && vendor.requests.at(-1).path.startsWith("/0/"));
  victim.child.kill("SIGKILL");
  await work;
  // Requests take unequal times to reach the server, so its window is a little shorter.
  const most = mostWithin(vendor, 800);
  t.diagnostic(`at most ${vendor.peak} in flight, and ${mostWithin(vendor, 1000)} in a second`);
  assert.deepEqual([vendor.peak, most > 25 && most <= 40], [8, true]);
  assert.equal(fs.readdirSync(folder).length, 1);
});

test("a process that is frozen holds up no other for longer than its lease", SLOW, async (t) => {
  const { vendor, startProcess } = await startServer(t);
  const [frozen, other] = await Promise.all(
    [0, 1].map((id) => startProcess(id, { concurrency: 4 })),
  );
  void frozen.run(1000);
  await until(() => vendor.count() > 8);
  frozen.child.kill("SIGSTOP");
  await other.run(20);
  assert.equal(vendor.peak, 4);
});

test("damage in mid-batch costs no item and no slot", SLOW, async (t) => {
  const { vendor, folder, startProcess } = await startServer(t);
  const fleet = await Promise.all(range(3).map((id) => startProcess(id, { concurrency: 4 })));
  const work = Promise.all(fleet.map((it) => it.run(60)));
  await until(() => vendor.count() > 30);
  fs.writeFileSync(join(folder, "state-1000000.json"), "\0\0\0");
  await work;
  assert.deepEqual([vendor.peak, vendor.count()], [4, 180]);
});

const limiterOn = (folder, options) =>
  createLimiter({ concurrency: 2, store: fileStore(folder), ...options });
const stateIn = (folder) =>
  join(
    folder,
    fs.readdirSync(folder).find((it) => /^state/.test(it)),
  );

scenario("a later run keeps to the ceiling and the pause of an earlier one", async (clock, t) => {
  const folder = scratchPath(t, "not/yet/made");
  const vendor = mockVendor({
    faults: [{ status: 429, waitMs: 20_000 }],
    dialect: "retry-after-ms",
  });
  const options = { requestsPerMinute: 5, fetch: vendor.fetch, maxAttempts: 1 };
  const first = limiterOn(folder, options);
  assert.equal((await first.fetch(vendor.url)).status, 429);
  await first.close();
  const second = limiterOn(folder, options);
  await Promise.all(range(5).map(async () => (await second.fetch(vendor.url)).text()));
  const seconds = vendor.requests.map((it) => (it.startedAt - vendor.requests[0].startedAt) / 1000);
  assert.ok(seconds[1] >= 20 && seconds[4] < 30 && seconds[5] >= 60, `${seconds}`);
  assert.ok(clock.elapsed < 65_000);
});

scenario(
  "a run two minutes later starts from the pace that the last one learned",
  async (clock, t) => {
    const folder = scratchPath(t, "store");
    const vendor = mockVendor({ latency: 50, dialect: "none", limits: [{ requests: 20 }] });
    const refusals = [];
    for (const _ of range(2)) {
      const limiter = limiterOn(folder, { concurrency: 64, fetch: vendor.fetch });
      await Promise.all(range(200).map(async () => (await limiter.fetch(vendor.url)).text()));
      await limiter.close();
      refusals.push(vendor.count(429) - (refusals[0] ?? 0));
      await wait(120_000);
    }
    assert.ok(refusals[1] < refusals[0] / 4, `${refusals} in ${clock.elapsed} ms`);
  },
);

for (const [name, damage] of Object.entries({
  empty: () => "",
  cut: (text) => text.slice(0, 100),
  "other JSON": () => "null",
  edited: (text) => text.replace(/"closedUntil":\d+/, '"closedUntil":9e15'),
})) {
  scenario(
    `a state that is ${name} is replaced within 4 s, and other files stay`,
    async (clock, t) => {
      const folder = scratchPath(t, "store");
      const first = limiterOn(folder);
      await first.run(() => {});
      await first.close();
      fs.writeFileSync(stateIn(folder), damage(fs.readFileSync(stateIn(folder), "utf8")));
      fs.writeFileSync(join(folder, `state-1.${crypto.randomUUID()}.tmp`), "{");
      fs.writeFileSync(join(folder, "notes.json"), "mine");
      assert.equal(await limiterOn(folder).run(() => "done"), "done");
      assert.ok(clock.elapsed < 4000);
      assert.deepEqual(
        [fs.readdirSync(folder).length, fs.existsSync(join(folder, "notes.json"))],
        [2, true],
      );
    },
  );
}

// Written on a clock that is far ahead of any test's, so it is also a clock that has been set back.
// Another process holds both slots for 8 s more, and https://api.example.com is paused for 30 s.
scenario("version 1 opens whole: its leases and its pause hold, and then end", async (clock, t) => {
  const folder = scratchPath(t, "store");
  fs.cpSync(
    new URL("../fixtures/file-store-1.jsonl", import.meta.url),
    join(folder, "state-7.json"),
  );
  const limiter = limiterOn(folder, { fetch: async () => new Response(`${clock.elapsed}`) });
  const ranAt = await limiter.run(() => clock.elapsed);
  const sentAt = await (await limiter.fetch("https://api.example.com/")).json();
  assert.ok(
    ranAt >= 7000 && ranAt < 12_000 && sentAt >= 29_000 && sentAt < 35_000,
    `${[ranAt, sentAt]}`,
  );
});

test("a newer version, or a file in place of the folder, is named and left as it is", async (t) => {
  const [folder, file] = [scratchPath(t, "store"), scratchPath(t, "file")];
  const text = '{"paceline":"store","version":2}';
  fs.mkdirSync(folder);
  for (const [path, written, message] of [
    [folder, join(folder, "state-1.json"), /upgrade paceline: .*format version 2/],
    [file, file, /needs a folder/],
  ]) {
    fs.writeFileSync(written, text);
    const { code, cause } = await failure(limiterOn(path).run(() => {}));
    assert.deepEqual([code, fs.readFileSync(written, "utf8")], ["STORE_UNAVAILABLE", text]);
    assert.match(cause.message, message);
  }
});

test("a path or an option that will not do is a TypeError that names it", () => {
  assert.throws(() => fileStore(""), { name: "TypeError", message: /path must be/ });
  assert.throws(() => fileStore("a", { lease: 1 }), /lease must be/);
  assert.throws(() => fileStore("a", { name: "b" }), /unknown option "name"/);
});
