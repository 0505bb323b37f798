import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { createLimiter } from "paceline";
import { assertBackend, failure } from "../support/scenario.mjs";
import { neverAnswer, scriptedServer, send } from "../support/scripted-server.mjs";

const limited = (options) => createLimiter({ concurrency: 1, maxAttempts: 1, ...options }).fetch;
const endless = (response) => response.write("first");

/** Checks that `observe` sees the same through the limiter as it does through `fetch`. */
function same(name, reply, observe) {
  test(`as in fetch: ${name}`, async (t) => {
    assertBackend();
    const server = await scriptedServer(t, reply);
    assert.deepEqual(await observe(limited(), server), await observe(fetch, server));
  });
}

async function describe(response) {
  const { url, redirected, type, ok, status, statusText, headers, bodyUsed } = response;
  return {
    head: { url, redirected, type, ok, status, statusText, bodyUsed },
    headers: [...headers].filter(([name]) => name !== "date"),
    isResponse: response.constructor === Response,
    keys: Object.keys(response),
    text: response.body && (await response.text()),
  };
}

async function describeWithClone(fetcher, { url }, init) {
  const response = await fetcher(`${url}/start#fragment`, init);
  return [await describe(response.clone()), await describe(response)];
}

const redirect =
  (status) =>
  (response, { url }) =>
    send(response, url === "/start" ? { status, headers: { location: "/end" } } : { body: "end" });

const ANSWERS = {
  "two cookies": { headers: { "set-cookie": ["a=1", "b=2"] }, body: { id: 1 } },
  "a compressed body": { headers: { "content-encoding": "gzip" }, body: gzipSync("packed") },
  "an empty body": { body: "" },
  "a 204": { status: 204 },
  "a 304": { status: 304 },
  "a 404": { status: 404, body: "Not here" },
  "a redirect": redirect(302),
  "a reason outside Latin-1": ({ socket }) =>
    socket.end("HTTP/1.1 200 成功\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok"),
};
for (const [name, reply] of Object.entries(ANSWERS)) {
  same(`${name}, and its clone`, reply, describeWithClone);
}

same("a status of 999", { status: 999, body: "No" }, async (fetcher, { url }) => {
  const response = await fetcher(url);
  return [response.status, response.ok, response.clone().status, await response.text()];
});

for (const init of [{ method: "HEAD" }, { redirect: "manual" }]) {
  same(JSON.stringify(init), redirect(302), (...args) => describeWithClone(...args, init));
}

function form() {
  const body = new FormData();
  body.set("file", new Blob(["contents"]), "a.txt");
  return body;
}

const post = (body, headers) => ({ method: "POST", body, headers });
const REQUESTS = {
  "a URL object": (url) => [new URL(url)],
  text: (url) => [url, post("text", [["x-a", "1"]])],
  "a typed blob": (url) => [url, post(new Blob(["{}"], { type: "application/json" }))],
  "search parameters": (url) => [url, post(new URLSearchParams({ a: "b c" }))],
  "search parameters with a type": (url) => [
    url,
    post(new URLSearchParams("a"), { "Content-Type": "a/b" }),
  ],
  "a form": (url) => [url, post(form())],
  "a Request": (url) => [new Request(url, { ...post("text"), method: "PATCH", cache: "no-store" })],
  "a Request with a byte-order mark": (url) => [new Request(url, post("\ufeffé"))],
  "a Request that is not text": (url) => [
    new Request(url, post(new Blob([Uint8Array.of(255)], { type: "a/b" }))),
  ],
  "a Request with a form": (url) => [new Request(url, post(form()))],
  "a Request with new headers": (url) => [new Request(url, post("text")), { headers: { b: "2" } }],
  "a Request with a new body": (url) => [new Request(url, post("old")), { body: "new" }],
  "a Request as the options": (url) => [url, new Request(url, { method: "DELETE" })],
};
for (const [name, argumentsFor] of Object.entries(REQUESTS)) {
  same(`sending ${name} through a 307`, redirect(307), async (fetcher, { url, requests }) => {
    await (await fetcher(...argumentsFor(`${url}/start`))).text();
    const seen = requests
      .splice(0)
      .map((it) => [it.method, it.url, it.headers, it.body.toString("latin1")]);
    return JSON.stringify(seen).replace(/formdata-undici-\d+/g, "boundary");
  });
}

same("sending part of a buffer", {}, async (fetcher, { url, requests }) => {
  await fetcher(url, post(new Uint8Array([65, 66, 67]).subarray(1)));
  const { headers, body } = requests.pop();
  return [headers, body];
});

same("bad arguments reject, and nothing is sent", {}, async (fetcher, { url, requests }) => {
  const used = new Request(url, post("text"));
  await used.text();
  const calls = [
    ["/relative"],
    [url, { body: "on a GET" }],
    [url, { headers: { "a b": "" } }],
    [used],
  ];
  const errors = await Promise.all(calls.map((args) => failure(fetcher(...args))));
  return [errors.map(({ name }) => name), requests.length];
});

same(
  "a body can be read into the reader's own buffer",
  { body: "abcde" },
  async (fetcher, { url }) => {
    const reader = (await fetcher(url)).body.getReader({ mode: "byob" });
    const reads = [];
    while (!reads.at(-1)?.done) reads.push(await reader.read(new Uint8Array(2)));
    return reads;
  },
);

same("an abort before the call sends nothing", {}, async (fetcher, { url, requests }) => [
  await failure(fetcher(url, { signal: AbortSignal.abort("why") })),
  await failure(fetcher(new Request(url, { signal: AbortSignal.abort("why") }))),
  requests.length,
]);

test("an abort before the headers rejects with its reason and hangs up", async (t) => {
  const controller = new AbortController();
  const { url, requests } = await scriptedServer(t, () => controller.abort("why"));
  assert.equal(await failure(limited()(url, { signal: controller.signal })), "why");
  await requests[0].closed;
});

test("an abort in the body fails the read with its reason, and frees the slot", async (t) => {
  const { url, requests } = await scriptedServer(t, endless, { body: "next" });
  const [fetcher, controller] = [limited(), new AbortController()];
  const text = (await fetcher(url, { signal: controller.signal })).text();
  controller.abort("why");
  assert.equal(await failure(text), "why");
  await requests[0].closed;
  assert.equal(await (await fetcher(url)).text(), "next");
});

test("a body that has arrived holds no listener, yet an abort still ends it", async (t) => {
  const { url } = await scriptedServer(t, { body: "whole" });
  const [fetcher, controller] = [limited(), new AbortController()];
  const response = await fetcher(url, { signal: controller.signal });
  await fetcher(url);
  assert.equal(getEventListeners(controller.signal, "abort").length, 0);
  controller.abort("why");
  assert.equal(await failure(response.text()), "why");
});

test("cancelling a body hangs up, and frees the slot", async (t) => {
  const { url, requests } = await scriptedServer(t, endless, { body: "next" });
  const fetcher = limited();
  await (await fetcher(url)).body.cancel();
  await requests[0].closed;
  assert.equal(await (await fetcher(url)).text(), "next");
});

test("a timeout rejects with TIMEOUT, and the next call gets the slot", async (t) => {
  const { url } = await scriptedServer(t, (response, request) =>
    request.url === "/slow" ? neverAnswer() : send(response, { body: "next" }),
  );
  const fetcher = limited();
  const slow = failure(fetcher(`${url}/slow`, { paceline: { timeout: 50 } }));
  assert.equal(await (await fetcher(url)).text(), "next");
  assert.equal((await slow).code, "TIMEOUT");
});

test("the global fetch is looked up at each call, and gets options it alone knows", async (t) => {
  const fetcher = limited();
  const { mock } = t.mock.method(globalThis, "fetch", async () => new Response("mocked"));
  const response = await fetcher("/relative", { next: { tags: [] }, paceline: { priority: 1 } });
  assert.equal(await response.text(), "mocked");
  assert.deepEqual(Object.keys(mock.calls[0].arguments[1]), ["next", "signal"]);
});

test("a Request keeps its referrer and policy, which passing a signal would reset", async () => {
  const init = { referrer: "https://app.example/page", referrerPolicy: "no-referrer" };
  const echo = async (...args) => {
    const { referrer, referrerPolicy } = new Request(...args);
    return Response.json({ referrer, referrerPolicy });
  };
  const response = await limited({ fetch: echo })(new Request("https://api.example/", init));
  assert.deepEqual(await response.json(), init);
});

test("a custom fetch keeps the memory of its chunks, and may return one answer twice", async () => {
  const chunk = Buffer.from("shared");
  const answer = new Response(ReadableStream.from([chunk, chunk]));
  const fetcher = limited({ fetch: async () => answer });
  assert.equal(await (await fetcher("/")).text(), "sharedshared");
  assert.equal(String(chunk), "shared");
  assert.equal((await fetcher("/")).status, 200);
});
