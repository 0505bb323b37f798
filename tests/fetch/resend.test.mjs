import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { describe, test } from "node:test";
import { classify, createLimiter } from "paceline";
import { failure, range, scenario, sleep } from "../support/scenario.mjs";
import { reset, scriptedServer, send } from "../support/scripted-server.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const post = { method: "POST", body: "order" };
const keyed = { ...post, headers: { "Idempotency-Key": "k-1" } };
const SPENT = { status: 429, body: { error: { code: "insufficient_quota" } } };

/** How often a request is sent to a vendor that always fails with `fault`. */
async function sends(fault, init, options) {
  const { vendor, get } = limitedVendor(
    { faults: () => fault },
    { timeout: 1000, maxAttempts: 3, ...options },
  );
  await get("", init).catch(() => {});
  return vendor.count();
}

for (const fault of [503, "hang", "reset"]) {
  scenario(`after ${fault}, a POST or PATCH without a key is not resent`, async () => {
    assert.equal(await sends(fault, post), 1);
    assert.equal(await sends(fault, { method: "PATCH" }), 1);
    assert.equal(await sends(fault, { ...post, headers: { "Idempotency-Key": "" } }), 1);
  });

  scenario(`after ${fault}, a POST with a key is resent with the same key and body`, async () => {
    const { vendor, get } = limitedVendor({ faults: [fault] }, { timeout: 1000 });
    assert.equal((await get("", keyed)).status, 200);
    const seen = vendor.requests.map(({ headers, body }) => [headers["idempotency-key"], body]);
    assert.deepEqual(seen, Array(2).fill(["k-1", "order"]));
  });

  scenario(`after ${fault}, what is idempotent is sent 3 times in all`, async () => {
    for (const method of ["GET", "HEAD", "put", "DELETE"]) {
      assert.equal(await sends(fault, { method }), 3, method);
    }
    assert.equal(await sends(fault, { ...post, paceline: { idempotent: true } }), 3);
  });
}

scenario("a refused POST is sent 3 times, unless idempotent is false", async () => {
  assert.equal(await sends(429, post), 3);
  assert.equal(await sends(429, keyed, { idempotent: false }), 1);
});

scenario("a Request is resent on fake time too", async () => {
  const { vendor, limiter } = limitedVendor({ faults: [429] });
  assert.equal((await limiter.fetch(new Request(vendor.url, post))).status, 200);
  assert.deepEqual(
    vendor.requests.map(({ body }) => body),
    ["order", "order"],
  );
});

scenario("a permanent or quota answer is sent once", async () => {
  for (const fault of [400, 401, 409, SPENT]) assert.equal(await sends(fault), 1);
});

scenario("the last 429 is returned whole, marked, and still classifies as throttled", async () => {
  const { get } = limitedVendor({ faults: () => ({ status: 429, waitMs: 2000, body: "Slow" }) });
  const response = await get();
  assert.equal(response.status, 429);
  assert.equal(response.headers.get("x-should-retry"), "false");
  const verdict = { kind: "throttled", waitMs: 2000, reason: "rate limit" };
  assert.deepEqual(await classify(response), verdict);
  assert.deepEqual(await classify(response.clone()), verdict);
  assert.equal(await response.text(), "Slow");
});

scenario("only an answer that an SDK would repeat is marked", async () => {
  const markOf = async (status) => {
    const response = await limitedVendor({ faults: () => status }).get();
    return response.headers.get("x-should-retry");
  };
  for (const status of [200, 400, 404]) assert.equal(await markOf(status), null);
  for (const status of [409, 501, 503, SPENT]) assert.equal(await markOf(status), "false");
});

scenario(
  "a hint that is malformed or has passed gives a backoff, and 1.5 gives 1.5 s",
  async () => {
    const gapAfter = async (value) => {
      const faults = [{ status: 429, headers: { "retry-after": value } }];
      const { vendor, get } = limitedVendor({ faults, latency: 0 });
      await get();
      return vendor.requests[1].startedAt - vendor.requests[0].startedAt;
    };
    for (const value of ["abc", "-3", "0", "Fri, 31 Dec 1999 23:59:59 GMT", "9".repeat(30)]) {
      const gap = await gapAfter(value);
      assert.ok(gap >= 85 && gap < 1500, `${value}: ${gap} ms`);
    }
    const gap = await gapAfter("1.5");
    assert.ok(gap >= 1500 && gap < 2000, `${gap} ms`);
  },
);

scenario("an abort during the backoff sends nothing more", async () => {
  const { vendor, get } = limitedVendor({ faults: [{ status: 429, waitMs: 5000 }] });
  const error = await failure(get("", { signal: AbortSignal.timeout(1000) }));
  assert.equal(error.name, "TimeoutError");
  await sleep(60_000);
  assert.equal(vendor.count(), 1);
});

scenario("options come from perRequest, and init.paceline outranks it", async () => {
  const perRequest = ({ url, method, headers, body }) => {
    assert.deepEqual([method, headers.get("idempotency-key"), body], ["POST", "k-1", "order"]);
    return url.endsWith("/") ? { maxAttempts: 2 } : undefined;
  };
  assert.equal(await sends(503, keyed, { perRequest }), 2);
  assert.equal(await sends(503, { ...keyed, paceline: { maxAttempts: 4 } }, { perRequest }), 4);
});

scenario("a request's priority and cost decide when it starts", async () => {
  const { vendor, get } = limitedVendor({}, { concurrency: 1, tokensPerMinute: 100 });
  await Promise.all([
    get("late", { paceline: { cost: 60 } }),
    get("urgent", { paceline: { cost: 60, priority: 1 } }),
  ]);
  const [first, second] = vendor.requests;
  assert.equal(first.path, "/urgent");
  assert.ok(second.startedAt - first.startedAt >= 60_000);
});

scenario("a bad option of a request is a TypeError, and nothing is sent", async () => {
  const plain = limitedVendor();
  await assert.rejects(
    plain.get("", { paceline: { cots: 1 } }),
    /TypeError: unknown option "cots"/,
  );
  const late = limitedVendor({}, { perRequest: async () => ({ cost: 1 }) });
  await assert.rejects(late.get(), /TypeError: .*perRequest.*received a promise/);
  assert.equal(plain.vendor.count() + late.vendor.count(), 0);
});

describe("over a socket", { concurrency: true }, () => {
  const limited = () => createLimiter({ concurrency: 4 }).fetch;
  const refusal = { status: 429, headers: { "retry-after-ms": 1 }, body: "Slow" };
  const streamed = (body) => ({ ...keyed, body, duplex: "half" });
  const chunks = () => [Buffer.from("one"), Buffer.from("shot")];

  function form() {
    const body = new FormData();
    body.set("file", new Blob([new Uint8Array([0, 255])]), "a.bin");
    return body;
  }

  const REPEATABLE = {
    "a Request": (url) => [new Request(url, keyed)],
    "a form": (url) => [url, { ...keyed, body: form() }],
    "a Request with a form": (url) => [new Request(url, { ...keyed, body: form() })],
    "a blob": (url) => [url, { ...keyed, body: new Blob(["order"]) }],
  };
  for (const [name, argumentsFor] of Object.entries(REPEATABLE)) {
    test(`${name} is resent with the same bytes and headers`, async (t) => {
      const { url, requests } = await scriptedServer(t, refusal, {});
      assert.equal((await limited()(...argumentsFor(url))).status, 200);
      const [first, second] = requests;
      assert.ok(first.body.length > 0);
      assert.equal(first.headers["idempotency-key"], "k-1");
      assert.deepEqual([second.body, second.headers], [first.body, first.headers]);
    });
  }

  const ONE_SHOT = {
    "a web stream": (url) => [url, streamed(ReadableStream.from(chunks()))],
    "a Node stream": (url) => [url, streamed(Readable.from(chunks()))],
    "a Request with a stream": (url) => [new Request(url, streamed(ReadableStream.from(chunks())))],
  };
  for (const [name, argumentsFor] of Object.entries(ONE_SHOT)) {
    test(`${name} is sent once, and its 429 returned`, async (t) => {
      const { url, requests } = await scriptedServer(t, refusal, {});
      const response = await limited()(...argumentsFor(url));
      assert.deepEqual([response.status, await response.text()], [429, "Slow"]);
      const bodies = requests.map(({ body }) => String(body));
      assert.deepEqual(bodies, ["oneshot"]);
    });
  }

  test("changes made after the call reach no attempt", async (t) => {
    const { url, requests } = await scriptedServer(t, refusal, {});
    const [address, body, headers] = [new URL(url), Buffer.from("old"), { "x-v": "old" }];
    const pending = limited()(address, { method: "POST", body, headers });
    address.pathname = headers["x-v"] = "new";
    body.write("new");
    await pending;
    const seen = requests.map((it) => [it.url, String(it.body), it.headers["x-v"]]);
    assert.deepEqual(seen, Array(2).fill(["/", "old", "old"]));
  });

  test("a POST whose 429 followed a redirect is not resent", async (t) => {
    const moved = { status: 303, headers: { location: "/receipt" } };
    const { url, requests } = await scriptedServer(t, moved, refusal);
    const response = await limited()(url, post);
    assert.deepEqual([response.status, response.redirected, requests.length], [429, true, 2]);
  });

  test("a POST that is reset is resent only with a key", async (t) => {
    const { url, requests } = await scriptedServer(t, reset, reset, {});
    await assert.rejects(limited()(url, post), /TypeError: fetch failed/);
    assert.equal(requests.length, 1);
    assert.equal((await limited()(url, keyed)).status, 200);
    assert.equal(requests.length, 3);
  });

  test("a refused HEAD, which has no body, is marked too", async (t) => {
    const { url } = await scriptedServer(t, refusal);
    const response = await limited()(url, { method: "HEAD", paceline: { maxAttempts: 1 } });
    assert.deepEqual([response.url, response.headers.get("x-should-retry")], [`${url}/`, "false"]);
  });

  test("no connection is held for 429s that were retried, though their bodies never end", async (t) => {
    const refused = new Set();
    const { url, requests } = await scriptedServer(t, (response, request) => {
      if (refused.has(request.url)) return send(response, {});
      refused.add(request.url);
      response.writeHead(429, refusal.headers).write("a".repeat(100_000));
    });
    const fetcher = limited();
    const call = (id) => fetcher(`${url}/${id}`, { paceline: { scope: `${id}` } });
    await Promise.all(range(12).map(call));
    await Promise.all(requests.map(({ closed }) => closed));
    assert.equal(requests.length, 24);
  });
});
