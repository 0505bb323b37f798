import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { describe, test } from "node:test";
import { fakeClock, mockVendor, probe } from "paceline/testing";

const range = (length) => Array.from({ length }, (_, index) => index);

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 2));
}

for (const transport of ["fetch", "HTTP"]) {
  describe(`over ${transport}`, () => {
    async function start(t, options) {
      const vendor = mockVendor(options);
      const server = transport === "HTTP" ? await vendor.listen() : undefined;
      t.after(() => server?.close());
      const { url, fetch, call } = server ?? vendor;
      return { vendor, call, send: (init, path = "/") => fetch(url + path, init) };
    }

    test("every request is recorded with its method, path, headers and body", async (t) => {
      const { vendor, send } = await start(t, { reply: ({ body }) => ({ got: body }) });
      const init = { method: "POST", headers: { "Idempotency-Key": "k" }, body: "héllo" };
      assert.deepEqual(await (await send(init, "/a?b=1")).json(), { got: "héllo" });
      const [{ method, path, headers, status, ending }] = vendor.requests;
      assert.deepEqual(
        [method, path, headers["idempotency-key"], status, ending],
        ["POST", "/a", "k", 200, "answered"],
      );
    });

    test("faults are played in order, and then it serves normally", async (t) => {
      const faults = [401, { status: 429, waitMs: 2000 }, 200, { status: 503, body: "busy" }, 204];
      const { vendor, call } = await start(t, { faults });
      await assert.rejects(call(0), { status: 401 });
      await assert.rejects(call(1), ({ headers }) => headers.get("retry-after") === "2");
      assert.deepEqual(await call(2), { path: "/items/2" });
      await assert.rejects(call(3), { status: 503, body: "busy" });
      assert.equal(await call(4), "");
      assert.deepEqual(await call(5), { path: "/items/5" });
      assert.deepEqual([vendor.count(), vendor.count(200), vendor.count(204)], [6, 2, 1]);
    });

    test("a reset fails the fetch, and a cut fails its body", async (t) => {
      const { vendor, send } = await start(t, { faults: ["reset", "cut"] });
      await assert.rejects(send(), (error) => error.cause.code === "ECONNRESET");
      await assert.rejects(async () => (await send()).text(), TypeError);
      assert.deepEqual(
        vendor.requests.map(({ ending }) => ending),
        ["reset", "reset"],
      );
    });

    test("a hang and a stall stay in flight until the client aborts", async (t) => {
      const { vendor, send } = await start(t, { faults: ["stall", "hang"] });
      const controller = new AbortController();
      const stalled = (await send({ signal: controller.signal })).text();
      const hung = send({ signal: controller.signal });
      await until(() => vendor.inFlight === 2);
      controller.abort();
      await Promise.all(
        [stalled, hung].map((call) => assert.rejects(call, { name: "AbortError" })),
      );
      await until(() => vendor.inFlight === 0);
      assert.ok(vendor.requests.every(({ ending }) => ending === "aborted"));
    });

    test("a large body is in flight until it is read or cancelled", async (t) => {
      const { vendor, send } = await start(t, { bytes: 50_000_001 });
      const [read, cancelled] = [await send(), await send()];
      assert.equal(vendor.inFlight, 2);
      assert.equal((await read.arrayBuffer()).byteLength, 50_000_001);
      await cancelled.body.cancel();
      await until(() => vendor.inFlight === 0);
      assert.deepEqual(
        vendor.requests.map(({ ending }) => ending),
        ["answered", "aborted"],
      );
    });

    test("a stream arrives whole, and ends even if nobody reads it", async (t) => {
      const stream = { chunks: 4, every: 2 };
      const { vendor, send } = await start(t, { stream, reply: () => "a😀😀b😀" });
      const response = await send();
      await until(() => vendor.inFlight === 0);
      assert.equal(await response.text(), "a😀😀b😀");
    });

    test("probe logs one line, and fails Promise.all but passes a pool", async () => {
      const lines = [];
      const options = { n: 12, limit: 4, http: transport === "HTTP", log: (l) => lines.push(l) };
      await assert.rejects(
        probe(options, (items, { call }) => Promise.all(items.map((item) => call(item)))),
        /calls were in flight at once; the limit is 4/,
      );
      const report = await probe({ ...options, limit: 1, latency: 1 }, async (items, { call }) => {
        for (const item of items) await call(item);
      });
      assert.deepEqual(report, { n: 12, limit: 1, peak: 1 });
      assert.deepEqual(lines.slice(1), ['{"n":12,"limit":1,"peak":1}']);
    });
  });
}

describe("limits", () => {
  function start(t, options) {
    const clock = fakeClock({ now: Date.UTC(2030, 0, 1) });
    t.after(clock.restore);
    const vendor = mockVendor({ latency: 0, dialect: "retry-after-ms", ...options });
    const send = (init) => clock.run(vendor.fetch(vendor.url, init));
    /** For each of `n` requests at once, 0 if it is served, or else its hint. */
    const waits = async (n, init) => {
      const responses = await clock.run(Promise.all(range(n).map(() => vendor.fetch("/", init))));
      return responses.map(({ ok, headers }) => (ok ? 0 : Number(headers.get("retry-after-ms"))));
    };
    return { clock, vendor, send, waits };
  }

  test("a bucket serves its burst, and then refills evenly", async (t) => {
    const { clock, waits } = start(t, { limits: [{ requests: 10, burst: 2 }] });
    assert.deepEqual(await waits(3), [0, 0, 100]);
    await clock.advance(100);
    assert.deepEqual(await waits(2), [0, 100]);
  });

  test("a fixed window forgets everything at its edge", async (t) => {
    const { clock, waits } = start(t, { limits: [{ requests: 2, kind: "fixed" }] });
    await clock.advance(900);
    assert.deepEqual(await waits(3), [0, 0, 100]);
    await clock.advance(100);
    assert.deepEqual(await waits(3), [0, 0, 1000]);
  });

  test("a sliding window forgets each request one period later", async (t) => {
    const { clock, waits } = start(t, { limits: [{ requests: 2, kind: "sliding" }] });
    await waits(1);
    await clock.advance(900);
    assert.deepEqual(await waits(2), [0, 100]);
    await clock.advance(100);
    assert.deepEqual(await waits(2), [0, 900]);
  });

  test("a limit that counts refusals lengthens the wait with each", async (t) => {
    const { waits } = start(t, { limits: [{ requests: 10, burst: 1, countsRefusals: true }] });
    assert.deepEqual(await waits(3), [0, 200, 300]);
  });

  test("a token limit charges max_tokens, and names a request that can never fit", async (t) => {
    const { send, waits } = start(t, { limits: [{ tokens: 600 }] });
    const asking = (max_tokens) => ({ method: "POST", body: JSON.stringify({ max_tokens }) });
    assert.deepEqual(await waits(2, asking(400)), [0, 20_000]);
    assert.match(await (await send(asking(601))).text(), /Request too large/);
  });

  test("an in-flight limit refuses the excess, which still counts towards the peak", async (t) => {
    const { vendor, waits } = start(t, { limits: [{ inFlight: 2 }], latency: 50 });
    await waits(5);
    await waits(2);
    assert.deepEqual([vendor.count(200), vendor.count(429), vendor.peak], [4, 3, 5]);
  });

  test("the quota runs out, and configure tops it up", async (t) => {
    const { vendor, send } = start(t, { quota: 1 });
    await send();
    assert.equal((await (await send()).json()).error.code, "insufficient_quota");
    vendor.configure({ quota: 1, faults: [503] });
    assert.deepEqual([(await send()).status, (await send()).status], [503, 200]);
  });

  for (const [dialect, expected] of Object.entries({
    none: { "retry-after": null },
    "retry-after": { "retry-after": "90" },
    openai: { "retry-after-ms": "90000", "x-ratelimit-reset-requests": "1m30s" },
    anthropic: { "anthropic-ratelimit-requests-reset": "2030-01-01T00:01:30Z" },
    github: { "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1893456090" },
    ietf: { ratelimit: '"default";r=0;t=90', "ratelimit-policy": '"default";q=1;w=90' },
  })) {
    test(`the ${dialect} dialect describes the tightest limit in its own words`, async (t) => {
      const limits = [{ requests: 1, per: 90_000 }, { requests: 50 }];
      const { send } = start(t, { dialect, limits });
      await send();
      const { headers } = await send();
      for (const [name, value] of Object.entries(expected)) assert.equal(headers.get(name), value);
    });
  }
});

test("the vendor's fetch leaves no listener on a signal", async () => {
  const { signal } = new AbortController();
  const vendor = mockVendor({ latency: 1, faults: ["reset", "cut", 503] });
  await Promise.allSettled(range(4).map((item) => vendor.call(item, { signal })));
  vendor.configure({ stream: { chunks: 2, every: 1 } });
  await vendor.call(4, { signal });
  assert.equal(getEventListeners(signal, "abort").length, 0);
});

test("probe fails code that does not make its calls", async () => {
  await assert.rejects(
    probe({ n: 3, limit: 1, log() {} }, () => {}),
    /Only 0 of 3 calls/,
  );
});

test("a bad option is a TypeError that names it", () => {
  for (const [options, message] of [
    [{ latancy: 5 }, /unknown option "latancy"/],
    [{ latency: "5" }, /latency must be a finite number.*received "5" \(string\)/],
    [{ dialect: "OpenAI" }, /dialect must be one of/],
    [{ limits: [{ per: 1000 }] }, /exactly one of requests, tokens, .* and inFlight/],
    [{ limits: [{ requests: 0 }] }, /requests must be a positive, finite number/],
    [{ faults: ["crash"] }, /a fault must be a status/],
    [{ faults: [{ status: 429, retryAfter: 2 }] }, /unknown option "retryAfter".*waitMs/],
  ]) {
    assert.throws(() => mockVendor(options), { name: "TypeError", message });
  }
});
