import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { classify } from "paceline";
import { httpError, range, scenario } from "../support/scenario.mjs";
import { reset, scriptedServer } from "../support/scripted-server.mjs";

const SPENT = JSON.stringify({ error: { code: "insufficient_quota" } });

const kindOf = async (input) => (await classify(input)).kind;
const bytesOf = (text) => new TextEncoder().encode(text);
const refusal = (source) => new Response(new ReadableStream(source), { status: 429 });

function boom() {
  throw new Error("boom");
}

test("a value of unknown shape is permanent", async () => {
  const values = [undefined, null, 429, "429", Symbol(), 1n, [], boom, new Error("HTTP 503")];
  const statuses = [NaN, -1, 429.5, 65_965, "RESOURCE", {}].map((status) => ({ status }));
  for (const value of [...values, ...statuses]) assert.equal(await kindOf(value), "permanent");
});

test("headers may be an object, a Map, pairs or Headers, with numbers and lists", async () => {
  const pairs = [["Retry-After", "2"]];
  const forms = [{ "RETRY-AFTER": 2 }, { "retry-after": ["1", "2"] }, new Map(pairs), pairs];
  for (const headers of [...forms, new Headers(pairs)]) {
    assert.equal((await classify({ statusCode: 429, headers })).waitMs, 2000);
  }
});

test("a line break in a header or a message cannot make up another field", async () => {
  const headers = { note: "a\nx-should-retry: false" };
  assert.equal(await kindOf({ status: 429, headers }), "throttled");
  assert.equal(await kindOf(new Error("a\ncode: ECONNRESET")), "permanent");
});

test("the reason never quotes the answer", async () => {
  const verdict = await classify(httpError(401, { "x-key": "sk-secret" }, "bad key sk-secret"));
  assert.deepEqual(verdict, { kind: "permanent", reason: "not authorised" });
});

test("the outermost status decides, and a wrapper's own data does not hide it", async () => {
  assert.equal(await kindOf(Object.assign(httpError(400), { cause: httpError(503) })), "permanent");
  const wrapper = Object.assign(new Error("No"), { data: {}, cause: httpError(429, {}, SPENT) });
  assert.equal(await kindOf(wrapper), "quota");
});

test("cause is followed through 8 errors and no further", async () => {
  const wrapped = (layers) =>
    range(layers).reduce((cause) => new Error("Wrapped", { cause }), httpError(503));
  assert.equal(await kindOf(wrapped(7)), "transient");
  assert.equal(await kindOf(wrapped(8)), "permanent");
});

test("a cyclic or endless cause and a cyclic body are survived", async () => {
  const cyclic = new Error("Loop");
  cyclic.cause = Object.assign(httpError(503), { cause: cyclic });
  assert.equal(await kindOf(cyclic), "transient");

  const endless = () => Object.defineProperty({}, "cause", { get: endless });
  assert.equal(await kindOf(endless()), "permanent");

  const body = { id: 1n, error: { code: "insufficient_quota" } };
  body.self = body;
  assert.equal(await kindOf(httpError(429, {}, body)), "quota");
});

test("a throwing getter, iterator, toJSON or proxy is survived", async () => {
  for (const name of ["headers", "body", "response", "cause", "name", "message", "clone"]) {
    const error = Object.defineProperty({ status: 429 }, name, { get: boom });
    assert.equal(await kindOf(error), "throttled", name);
  }
  assert.equal(await kindOf(httpError(429, { [Symbol.iterator]: boom })), "throttled");
  assert.equal(await kindOf(httpError(429, {}, { toJSON: boom })), "throttled");
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  assert.equal(await kindOf(proxy), "permanent");
  assert.equal(await kindOf(httpError(429, proxy, proxy)), "throttled");
});

test("an error from another realm is read like any other", async () => {
  const error = runInNewContext(`Object.assign(new Error("No"), { status: 429, body: ${SPENT} })`);
  assert.equal(await kindOf(error), "quota");
});

test("an oversized header or body is no hint, and hides none of the others", async () => {
  const headers = { "retry-after-ms": `${"0".repeat(1e6)}1`, "retry-after": "2" };
  assert.equal((await classify({ status: 429, headers })).waitMs, 2000);
  const body = `${" ".repeat(1e7)}{"retry_after":5}`;
  assert.equal((await classify({ status: 429, body })).waitMs, undefined);
  const wide = { error: { code: "insufficient_quota" }, echo: Array(1e6).fill("a") };
  assert.equal(await kindOf({ status: 429, body: wide }), "quota");
});

test("a Response is left readable, whether given, thrown or held by an error", async () => {
  for (const hold of [
    (response) => response,
    (response) => ({ response }),
    (cause) => ({ cause }),
  ]) {
    const response = new Response(SPENT, { status: 429 });
    assert.equal(await kindOf(hold(response)), "quota");
    assert.equal(await response.text(), SPENT);
  }
});

test("a Response whose body is used or broken is judged by its head", async () => {
  const used = new Response(SPENT, { status: 429 });
  await used.text();
  assert.equal(await kindOf(used), "throttled");
  assert.equal(await kindOf(refusal({ pull: boom })), "throttled");
});

test("a Response of another implementation is recognised", async () => {
  const foreign = {
    status: 429,
    headers: new Map(),
    body: "not a web stream",
    clone: () => foreign,
    text: async () => SPENT,
  };
  assert.equal(await kindOf(foreign), "quota");
});

test("the body of a successful Response is not read", async () => {
  const body = new ReadableStream({ pull: boom }, { highWaterMark: 0 });
  const response = new Response(body);
  assert.equal(await kindOf(response), "ok");
  assert.equal(response.body, body);
  assert.equal(response.bodyUsed, false);
});

scenario("an endless error body is read for about 64 KiB", async () => {
  for (const size of [1024, 0]) {
    let pulls = 0;
    const pull = (controller) => {
      pulls++;
      controller.enqueue(new Uint8Array(size));
    };
    assert.equal(await kindOf(refusal({ pull })), "throttled");
    assert.ok(pulls < 65_536 / (size || 1) + 8, `${pulls} chunks of ${size} bytes`);
  }
});

scenario("a stalled error body is given one second, and what arrived counts", async (clock) => {
  const start = (controller) => controller.enqueue(bytesOf(SPENT.slice(0, -2)));
  assert.equal(await kindOf(refusal({ start })), "quota");
  assert.equal(clock.elapsed, 1000);
});

test("a reset and a body that is cut short are transient, and a TLS mismatch is not", async (t) => {
  const cut = (response) => response.write("a", () => response.destroy());
  const { url } = await scriptedServer(t, reset, cut);
  const failureAt = (address) =>
    fetch(address)
      .then((response) => response.text())
      .catch(kindOf);
  assert.equal(await failureAt(url), "transient");
  assert.equal(await failureAt(url), "transient");
  assert.equal(await failureAt(url.replace("http:", "https:")), "permanent");
  assert.equal(await failureAt("not a URL"), "permanent");
});

test("a refusal on every address of a host is transient", async () => {
  const refused = Object.assign(new Error("connect"), { code: "ECONNREFUSED" });
  assert.equal(await kindOf(new AggregateError([refused, refused])), "transient");
});

test("any failure to connect is transient, but not the same code from a file", async () => {
  const failed = (syscall) => Object.assign(new Error("Too many"), { code: "EMFILE", syscall });
  assert.equal(await kindOf(failed("connect")), "transient");
  assert.equal(await kindOf(failed("open")), "permanent");
});

test("a bad now is a TypeError that names it", async () => {
  await assert.rejects(classify({}, { now: "today" }), /TypeError: now must be a finite number/);
});

test("a batch of plain values does not make Node load its HTTP client", () => {
  const script = `
    const { mapLimit } = require("paceline");
    mapLimit([1], 1, (id) => ({ id })).then(() =>
      process.stdout.write(String(process.moduleLoadList.some((name) => /undici/.test(name)))));`;
  const options = { cwd: new URL("../..", import.meta.url), encoding: "utf8" };
  assert.equal(
    execFileSync(process.execPath, ["--input-type=commonjs", "-e", script], options),
    "false",
  );
});
