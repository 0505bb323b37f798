import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { mockVendor } from "paceline/testing";
import { failure, range, scenario, sleep } from "../support/scenario.mjs";

const statusOf = (vendor, init) =>
  vendor.fetch(vendor.url, init).then(
    ({ status }) => status,
    (error) => error.cause?.code ?? error.name,
  );

async function until(condition) {
  while (!(await condition())) await sleep(5);
}

describe("outages", () => {
  for (const [fault, result] of [
    [502, 502],
    [401, 401],
    [{ status: 503, waitMs: 5000 }, 503],
    ["reset", "ECONNRESET"],
    ["refuse", "ECONNREFUSED"],
    ["hang", "TimeoutError"],
  ]) {
    scenario(`one from 1 s to 3 s gives ${result} from its start until its end`, async () => {
      const vendor = mockVendor({ outages: [{ from: 1000, to: 3000, fault }] });
      const sendAt = (at) =>
        sleep(at).then(() => statusOf(vendor, { signal: AbortSignal.timeout(5000) }));
      const results = await Promise.all([999, 1000, 2999, 3000].map(sendAt));
      assert.deepEqual(results, [200, result, result, 200]);
      await sleep(5000);
    });
  }

  scenario("times count from configure, and an empty list ends an endless one", async () => {
    const vendor = mockVendor();
    await sleep(60_000);
    vendor.configure({ outages: [{ to: 1000, fault: 500 }, { fault: 503 }] });
    assert.equal(await statusOf(vendor), 500);
    await sleep(60_000);
    assert.equal(await statusOf(vendor), 503);
    vendor.configure({ outages: [] });
    assert.equal(await statusOf(vendor), 200);
  });

  scenario("a request that meets one is not charged to the quota", async () => {
    const vendor = mockVendor({ quota: 1, outages: [{ to: 5, fault: 502 }] });
    assert.deepEqual([await statusOf(vendor), await statusOf(vendor)], [502, 200]);
  });

  test("a refused connection is no request, and has the shape of Node's own error", async (t) => {
    const vendor = mockVendor({ outages: [{ fault: "refuse" }] });
    const server = await vendor.listen();
    t.after(server.close);
    const shapeOf = ({ name, message, cause }) => {
      const { code, syscall, port } = cause;
      return { name, message, code, syscall, port, fields: Object.keys(cause) };
    };
    const [mock, real] = await Promise.all(
      [vendor.fetch, fetch].map((send) => failure(send(server.url))),
    );
    assert.deepEqual(shapeOf(mock), shapeOf(real));
    assert.equal(vendor.count(), 0);
  });

  test("a real server finishes what it has, refuses, and comes back on its port", async (t) => {
    const vendor = mockVendor({ latency: ({ index }) => (index === 0 ? 100 : 0) });
    const server = await vendor.listen();
    t.after(server.close);
    const first = server.call(0);
    await until(() => vendor.count() === 1);
    vendor.configure({ outages: [{ fault: "refuse" }] });
    assert.deepEqual(await first, { path: "/items/0" });
    assert.equal(await statusOf(server), "ECONNREFUSED");
    vendor.configure({ outages: [{ to: 50, fault: "refuse" }] });
    await until(async () => (await statusOf(server)) === 200);
    assert.equal(vendor.count(), 2);
  });
});

describe("workers", () => {
  const sinceFirst = ({ requests }, field) =>
    requests.map((request) => request[field] - requests[0].startedAt);

  scenario("2 of them take 5 requests in order of arrival", async () => {
    const vendor = mockVendor({ workers: 2, latency: ({ index }) => (index === 0 ? 250 : 100) });
    const calls = Promise.all(range(5).map((n) => vendor.call(n)));
    await sleep(50);
    assert.deepEqual([vendor.inFlight, vendor.queued], [5, 3]);
    await calls;
    assert.deepEqual(sinceFirst(vendor, "workedAt"), [0, 0, 100, 200, 250]);
  });

  scenario("they go on with requests whose client has left, queued ones too", async () => {
    const vendor = mockVendor({ workers: 1, latency: 1000 });
    const signal = AbortSignal.timeout(100);
    const left = await Promise.all(range(3).map(() => statusOf(vendor, { signal })));
    assert.deepEqual(left, Array(3).fill("TimeoutError"));
    assert.deepEqual([vendor.inFlight, vendor.queued], [0, 2]);
    await vendor.call(3);
    assert.deepEqual(sinceFirst(vendor, "workedAt"), [0, 1000, 2000, 3000]);
  });

  scenario("a request that has queued for 1.5 s gets a 503, and is never worked on", async () => {
    const vendor = mockVendor({ workers: 1, latency: 1000, queueTimeout: 1500 });
    assert.deepEqual(await Promise.all(range(3).map(() => statusOf(vendor))), [200, 200, 503]);
    assert.deepEqual(sinceFirst(vendor, "endedAt"), [1000, 2000, 1500]);
    assert.deepEqual([vendor.requests[2].workedAt, vendor.queued], [undefined, 0]);
  });

  scenario("with a queueTimeout of 0, only those that find a free worker are served", async () => {
    const vendor = mockVendor({ workers: 2, queueTimeout: 0 });
    assert.deepEqual(await Promise.all(range(3).map(() => statusOf(vendor))), [200, 200, 503]);
  });

  scenario("a stream keeps its worker until it ends", async () => {
    const vendor = mockVendor({ workers: 1, latency: 100, stream: { chunks: 4, every: 100 } });
    await Promise.all([vendor.call(0), vendor.call(1)]);
    assert.deepEqual(sinceFirst(vendor, "workedAt"), [0, 500]);
  });

  scenario("those that are added take from the queue at once", async () => {
    const vendor = mockVendor({ workers: 1, latency: 1000 });
    setTimeout(() => vendor.configure({ workers: 3 }), 200);
    await Promise.all(range(4).map((n) => vendor.call(n)));
    assert.deepEqual(sinceFirst(vendor, "workedAt"), [0, 200, 200, 1000]);
  });

  test("over HTTP too, a request whose client has left is worked on", async (t) => {
    const vendor = mockVendor({ workers: 1, latency: ({ index }) => (index === 0 ? 200 : 0) });
    const server = await vendor.listen();
    t.after(server.close);
    const leave = new AbortController();
    const left = Promise.all(range(2).map(() => statusOf(server, { signal: leave.signal })));
    await until(() => vendor.count() === 2);
    leave.abort();
    await Promise.all([left, server.call(2)]);
    assert.ok(vendor.requests.every(({ workedAt }) => workedAt !== undefined));
  });
});

for (const [options, message] of [
  [{ outages: { fault: 502 } }, /^outages must be an array/],
  [{ outages: [502] }, /^an outage must be an object; received 502/],
  [{ outages: [{ to: 5 }] }, /^an outage's fault must be a status .*"refuse"; received undefined/],
  [{ outages: [{ fault: "refused" }] }, /^an outage's fault must be/],
  [{ outages: [{ fault: { status: 99 } }] }, /^status must be/],
  [{ outages: [{ from: -1, fault: 502 }] }, /^from must be a finite number, 0 or more/],
  [{ outages: [{ from: 9, to: 5, fault: 502 }] }, /to must be later than its from, 9; received 5/],
  [{ outages: [{ until: 5, fault: 502 }] }, /^unknown option "until"/],
  [{ faults: ["refuse"] }, /^a fault must be/],
  [{ workers: 0 }, /^workers must be a positive integer/],
  [{ workers: 1, queueTimeout: "2s" }, /^queueTimeout must be/],
  [{ queueTimeout: 2000 }, /^queueTimeout needs workers/],
]) {
  test(`${JSON.stringify(options)} is a TypeError that says why`, () => {
    assert.throws(() => mockVendor(options), { name: "TypeError", message });
  });
}
