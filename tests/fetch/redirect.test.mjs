// A POST that never connected is resent. One whose redirect never connected has been acted on.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { describe, test } from "node:test";
import { createLimiter, mapLimit } from "paceline";
import { failure, range, scenario } from "../support/scenario.mjs";
import { scriptedServer } from "../support/scripted-server.mjs";

const post = { method: "POST", body: "order" };

/** The port of a client's socket refuses connections, and no other test can listen on it. */
async function closedUrl(t) {
  const { port } = new URL((await scriptedServer(t, {})).url);
  const socket = connect({ port, host: "127.0.0.1", localAddress: "127.0.0.1" });
  await once(socket, "connect");
  t.after(() => socket.destroy());
  return `http://127.0.0.1:${socket.on("error", () => {}).localPort}`;
}

const redirecting = async (t, status) =>
  scriptedServer(t, { status, headers: { location: `${await closedUrl(t)}/receipt` } });

const WAYS = {
  "limiter.fetch": (url, init) => createLimiter({ concurrency: 1 }).fetch(url, init),
  "call.fetch": (url, init) => mapLimit([url], 1, (_url, _index, call) => call.fetch(url, init)),
};

describe("over real sockets", { concurrency: true }, () => {
  for (const [way, send] of Object.entries(WAYS)) {
    for (const status of [301, 302, 303, 307, 308]) {
      test(`${way} sends a POST once if its ${status} leads to a closed port`, async (t) => {
        const { url, requests } = await redirecting(t, status);
        const error = await failure(send(url, post));
        assert.deepEqual([error.cause.code, requests.length], ["ECONNREFUSED", 1]);
      });
    }
  }

  test("a POST is tried once if its server redirects to itself and then stops", async (t) => {
    const server = createServer((socket) => {
      server.close();
      const answer = "HTTP/1.1 303 See Other\r\nLocation: /receipt\r\nConnection: close\r\n\r\n";
      socket.once("data", () => socket.end(answer));
    }).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const limiter = createLimiter({ concurrency: 1 });
    const error = await failure(limiter.fetch(`http://127.0.0.1:${server.address().port}`, post));
    assert.deepEqual([error.cause.code, limiter.stats().retries], ["ECONNREFUSED", 0]);
  });

  test("POSTs that wait in a pool's queue are each sent once, though redirected", async (t) => {
    const { url, requests } = await redirecting(t, 303);
    await fetch("data:,");
    const global = (version) => globalThis[Symbol.for(`undici.globalDispatcher.${version}`)];
    const dispatcher = new (global(2) ?? global(1)).constructor({ connections: 2 });
    const limiter = createLimiter({ concurrency: 12 });
    await Promise.allSettled(range(12).map(() => limiter.fetch(url, { ...post, dispatcher })));
    assert.equal(requests.length, 12);
  });

  test("a GET whose redirect leads to a closed port spends its 2 attempts", async (t) => {
    const { url, requests } = await redirecting(t, 302);
    await failure(createLimiter({ concurrency: 1, maxAttempts: 2 }).fetch(url));
    assert.equal(requests.length, 2);
  });

  test("a POST that a wrapper sends to a closed port of its own choosing is resent", async (t) => {
    const { url, requests } = await scriptedServer(t, {});
    const gateways = [await closedUrl(t), url];
    const viaGateway = (_url, init) => fetch(gateways.shift(), init);
    const limiter = createLimiter({ concurrency: 1, fetch: viaGateway });
    assert.deepEqual([(await limiter.fetch(url, post)).status, requests.length], [200, 1]);
  });
});

describe("where only the error can tell", () => {
  const refused = (port) => ({ code: "ECONNREFUSED", syscall: "connect", port });
  const unknown = (hostname) => ({ code: "ENOTFOUND", syscall: "getaddrinfo", hostname });
  const everyAddress = (port) => ({
    name: "AggregateError",
    code: "ECONNREFUSED",
    errors: [refused(port)],
  });
  const deno = (url) => ({
    name: "TypeError",
    message: `error sending request for url (${url}): client error (Connect): tcp connect error`,
  });

  for (const [place, cause, tries] of [
    ["its own port", refused(443), 2],
    ["another port", refused(8443), 1],
    ["its own port on every address", everyAddress(443), 2],
    ["another port on every address", everyAddress(80), 1],
    ["its own host", unknown("shop.test"), 2],
    ["another host", unknown("receipts.test"), 1],
    // Deno may have sent it once already, on a pooled socket.
    ["its own URL, in Deno's words", deno("https://shop.test/orders"), 1],
    ["no place", { code: "ECONNREFUSED" }, 2],
  ]) {
    scenario(`a POST whose error names ${place} is ${tries > 1 ? "" : "not "}resent`, async () => {
      let calls = 0;
      const fetch = async () => {
        if (calls++ === 0) throw new TypeError("fetch failed", { cause });
        return new Response();
      };
      const url = "https://shop.test/orders";
      await Promise.allSettled([createLimiter({ concurrency: 1, fetch }).fetch(url, post)]);
      assert.equal(calls, tries);
    });
  }
});
