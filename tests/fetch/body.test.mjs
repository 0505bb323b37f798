import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapLimit } from "paceline";
import { mockVendor } from "paceline/testing";
import { collectGarbage } from "../support/garbage.mjs";
import { failure, range, scenario, sleep } from "../support/scenario.mjs";
import { scriptedServer } from "../support/scripted-server.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const MIB = 1024 * 1024;

const textOf = async (response) => (await response).text();

/** A limiter over a `fetch` whose every body never ends. */
function flood(options) {
  const seen = { bytes: 0, cancelled: 0, warnings: [] };
  const source = {
    pull(controller) {
      seen.bytes += MIB;
      controller.enqueue(new Uint8Array(MIB));
    },
    cancel: () => void seen.cancelled++,
  };
  const { fetch } = createLimiter({
    concurrency: 1,
    fetch: async () => new Response(new ReadableStream(source)),
    onEvent: ({ type, code }) => type === "warning" && seen.warnings.push(code),
    ...options,
  });
  return { seen, get: () => fetch("/") };
}

scenario("40 streams that send their headers at once keep to a cap of 4", async () => {
  const { vendor, get } = limitedVendor({ latency: 0, stream: { chunks: 5, every: 100 } });
  await Promise.all(range(40).map((id) => textOf(get(id))));
  assert.equal(vendor.peak, 4);
});

scenario("a worker that returns its stream unread still counts against the cap", async () => {
  const { vendor, limiter } = limitedVendor({ latency: 0, stream: { chunks: 5, every: 100 } });
  const worker = (id, _, call) => call.fetch(`${vendor.url}/${id}`);
  await Promise.all((await mapLimit(range(40), limiter, worker)).map(textOf));
  assert.equal(vendor.peak, 4);
});

test("40 bodies of 1 MB, read only after all have resolved, keep to a cap of 4", async (t) => {
  const vendor = mockVendor({ latency: 5, bytes: 1_000_000 });
  const server = await vendor.listen();
  t.after(server.close);
  const limiter = createLimiter({ concurrency: 4 });
  for (const response of await Promise.all(range(40).map(() => limiter.fetch(server.url)))) {
    assert.equal((await response.arrayBuffer()).byteLength, 1_000_000);
  }
  assert.ok(vendor.peak <= 4, `${vendor.peak} open`);
});

scenario(
  "a successful answer is returned at its headers, before any of its body",
  async (clock) => {
    const { get } = limitedVendor({ latency: 0, stream: { chunks: 3, every: 1000 } });
    const response = await get();
    assert.deepEqual([clock.elapsed, response.bodyUsed], [0, false]);
    await response.text();
  },
);

scenario(
  "an unread body is buffered to 16 MiB, then warns and gives up its slot",
  async (clock) => {
    const { seen, get } = flood();
    const unread = await get();
    const next = await get();
    assert.equal(clock.elapsed, 1000);
    await next.body.cancel();
    assert.ok(seen.bytes <= 2 * 18 * MIB, `${seen.bytes / MIB} MiB`);
    assert.equal(seen.warnings[0], "UNREAD_BODY");

    let bytes = 0;
    for await (const chunk of unread.body) {
      bytes += chunk.length;
      if (bytes > 40 * MIB) break;
    }
    assert.equal(seen.cancelled, 2);
  },
);

scenario("a slow reader keeps its slot, and is not taken for a stalled provider", async () => {
  const { seen, get } = flood({ idleTimeout: 5000 });
  const reader = (await get()).body.getReader();
  let isStarted = false;
  const next = get().finally(() => (isStarted = true));
  for (const _ of range(20)) await sleep(3000).then(() => reader.read());
  assert.deepEqual([isStarted, seen.warnings], [false, []]);

  await (await next).body.cancel();
  for (const _ of range(20)) assert.equal((await reader.read()).done, false);
  await reader.cancel();
});

scenario(
  "a stalled body gives what arrived, fails at idleTimeout and frees its slot",
  async (clock) => {
    const faults = ["stall"];
    const { vendor, get } = limitedVendor(
      { faults, latency: 0 },
      { concurrency: 1, idleTimeout: 500 },
    );
    const reader = (await get()).body.getReader();
    assert.equal((await get()).status, 200);
    assert.equal(clock.elapsed, 500);
    assert.equal((await reader.read()).value.length, 1);
    const error = await failure(reader.read());
    assert.deepEqual([error.code, vendor.requests[0].ending], ["TIMEOUT", "aborted"]);
    assert.match(error.message, /idleTimeout of 500 ms/);
  },
);

scenario("a stream that keeps coming outlasts timeout, but not totalTimeout", async () => {
  const { get } = limitedVendor({ stream: { chunks: 10, every: 400 } }, { timeout: 500 });
  assert.deepEqual(await (await get("a")).json(), { path: "/a" });
  const error = await failure(textOf(get("a", { paceline: { totalTimeout: 2000 } })));
  assert.match(error.message, /totalTimeout of 2000 ms/);
});

scenario("a body that is cut short fails its reader, and is not fetched again", async () => {
  const { vendor, limiter, get } = limitedVendor({ faults: ["cut"] });
  await assert.rejects(textOf(get()), /TypeError: terminated/);
  await sleep(60_000);
  assert.deepEqual([vendor.count(), limiter.stats().running], [1, 0]);
});

scenario("call.fetch ends at its task's deadline, and outlives a task that finishes", async () => {
  const { vendor, limiter } = limitedVendor({ stream: { chunks: 10, every: 400 } });
  const options = { timeout: 1000 };
  const error = await failure(limiter.run((call) => textOf(call.fetch(vendor.url)), options));
  await sleep(1);
  assert.deepEqual([error.code, vendor.requests[0].ending], ["TIMEOUT", "aborted"]);
  const response = await limiter.run((call) => call.fetch(vendor.url), options);
  assert.deepEqual(await response.json(), { path: "/" });
});

scenario("an abort in the queue sends nothing and is not held against the provider", async () => {
  const { vendor, limiter, get } = limitedVendor({ latency: 1000 }, { concurrency: 1 });
  const first = get();
  await failure(get("", { signal: AbortSignal.timeout(10) }));
  await Promise.all([first, get()]);
  const { retries, throttled } = limiter.stats();
  assert.deepEqual(
    [vendor.count(), vendor.requests[1].startedAt, retries, throttled],
    [2, 1000, 0, 0],
  );
});

test("a large body that is dropped unread is cancelled once it is collected", async () => {
  const { seen, get } = flood();
  await get();
  while (seen.cancelled === 0) await collectGarbage();
  assert.equal(seen.cancelled, 1);
});

test("an error body that was looked at is still whole after a garbage collection", async (t) => {
  const { url } = await scriptedServer(t, { status: 503, body: "Busy" });
  const limiter = createLimiter({ concurrency: 1, maxAttempts: 1 });
  const responses = [await limiter.fetch(url), await limiter.run(() => fetch(url))];
  for (const _ of range(3)) await collectGarbage();
  assert.deepEqual(await Promise.all(responses.map(textOf)), ["Busy", "Busy"]);
});

const CUTS = {
  "the limiter's signal": (vendor, signal) =>
    createLimiter({ concurrency: 1, fetch: vendor.fetch, signal }).fetch(vendor.url),
  "the signal of the task that made it": (vendor, signal) =>
    new Promise((resolve) => {
      const task = (call) =>
        call
          .fetch(vendor.url)
          .then(resolve)
          .then(() => sleep(5000, call.signal));
      createLimiter({ concurrency: 1, fetch: vendor.fetch }).run(task, { signal }).catch(String);
    }),
  "a signal from perRequest": (vendor, signal) =>
    createLimiter({ concurrency: 1, fetch: vendor.fetch, perRequest: () => ({ signal }) }).fetch(
      vendor.url,
    ),
  "a signal of the wrapped fetch": (vendor, signal) =>
    createLimiter({ concurrency: 1, fetch: (url) => vendor.fetch(url, { signal }) }).fetch(
      vendor.url,
    ),
};

for (const [name, request] of Object.entries(CUTS)) {
  scenario(
    `a body that is cut by ${name} fails with ABORTED, not as its reader's abort`,
    async () => {
      const controller = new AbortController();
      const vendor = mockVendor({ stream: { chunks: 10, every: 100 } });
      const text = textOf(await request(vendor, controller.signal));
      controller.abort();
      const { name, code, cause } = await failure(text);
      assert.deepEqual([name, code, cause], ["PacelineError", "ABORTED", controller.signal.reason]);
    },
  );
}

scenario(
  "a body that is cut by a signal that came with its request fails with the reason",
  async () => {
    const { get } = limitedVendor({ stream: { chunks: 10, every: 100 } });
    for (const initOf of [(signal) => ({ signal }), (signal) => ({ paceline: { signal } })]) {
      const controller = new AbortController();
      const text = textOf(await get("", initOf(controller.signal)));
      controller.abort();
      assert.equal(await failure(text), controller.signal.reason);
    }
  },
);
