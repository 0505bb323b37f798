// Every credential here is made up.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { inspect } from "node:util";
import { createLimiter, mapLimit, mapSettled } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { failure, range } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const UUID = "3f2b1c9e-1111-4222-8333-444455556666";

/** What the dead letters of errors with these messages say. */
async function recorded(...messages) {
  const letters = [];
  const write = ({ failure }) => void letters.push(failure.error.message);
  const checkpoint = { open: () => ({ read() {}, write, close() {} }) };
  const options = { checkpoint, job: "job", key: (_, index) => index };
  await mapSettled(messages, 1, (message) => Promise.reject(new Error(message)), options);
  return letters;
}

const { fetch } = createLimiter({ concurrency: 8, fetch: async () => new Response(null) });
const send = (headers) => fetch("http://api.invalid/", { headers });

for (const [message, expected] of [
  [`Invalid API key ${UUID}`, "Invalid API key [redacted]"],
  [`GET /v1/hooks/${UUID}/run failed`, "GET /v1/hooks/[redacted]/run failed"],
  ["/bot1234:AAHmadeupMADE-made_upMADEupmadeup/send", "/bot1234:[redacted]/send"],
  ["/services/MADEupmadeMADEup01234567 gave 404", "/services/[redacted] gave 404"],
  ["with madeUPmadeU/K7MADEE/madeUPmadeUP01", "with [redacted]/[redacted]/[redacted]"],
  ["postgres://ada:pa/ss@db/orders", "postgres://[redacted]@db/orders"],
  ["redis://:p@s/s@cache:6379", "redis://[redacted]@cache:6379"],
]) {
  test(`a dead letter says ${expected}`, async () => {
    assert.deepEqual(await recorded(message), [expected]);
  });
}

test("of random tokens of 16 bytes or more, in any encoding, at most 1 in 100 is kept", async () => {
  for (const encoding of ["hex", "base64", "base64url"]) {
    const tokens = range(1700).map((seed) => {
      const bytes = createHash("sha256").update(`${seed}`).digest();
      return bytes.toString(encoding, 0, 16 + (seed % 17));
    });
    const letters = await recorded(...tokens.map((token) => `rejected ${token} here`));
    const kept = tokens.filter((token, at) => letters[at].includes(token.slice(0, 16)));
    assert.ok(kept.length <= 17, `${encoding}: ${kept}`);
  }
});

test("names, paths and times are kept", async () => {
  const messages = [
    "ProvisionedThroughputExceededException, InvalidS3ObjectException, UND_ERR_CONNECT_TIMEOUT",
    "no model claude-3-5-sonnet-20241022, nor Qwen/Qwen3-235B-A22B-Instruct-2507",
    "POST https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent",
    "GET http://localhost:4873/@scope/name at 2030-01-01T09:00:00.000Z",
  ];
  assert.deepEqual(await recorded(...messages), messages);
});

test("what was sent in a credential header is taken out, however plain it looks", async () => {
  await send({ Authorization: "Bearer marmalade", "X-Api-Key": "open sesame" });
  await send({ cookie: "id=crumpet; other=teacake", "Ocp-Apim-Subscription-Key": "marmalade2" });
  await fetch(new Request("http://api.invalid/", { headers: { "private-token": "a.b*c(d" } }));
  await send({ "idempotency-key": "order-17", accept: "text/plain" });
  assert.deepEqual(
    await recorded(
      "marmalade marmalade2 open sesame crumpet teacake a.b*c(d",
      "order-17 text/plain",
    ),
    [Array(6).fill("[redacted]").join(" "), "order-17 text/plain"],
  );
});

test("no part of one is left where a long message is cut", async () => {
  await send({ "x-api-key": "gooseberry" });
  const [message] = await recorded(`${". ".repeat(997)}gooseberry`);
  assert.match(message, /\. \[redacted]$/);
});

test("only the latest are remembered, and one that is still in use stays", async () => {
  await send({ "x-api-key": "rhubarb" });
  for (const n of range(2000)) await send({ "x-api-key": "custard", "x-token": `once-${n}` });
  assert.deepEqual(await recorded("rhubarb custard"), ["rhubarb [redacted]"]);
});

test("an item's key that looks like a credential is in no error, which gives its index", async (t) => {
  const run = (items, worker) => {
    const checkpoint = fileCheckpoint(scratchPath(t));
    return failure(mapLimit(items, 1, worker, { checkpoint, job: "job", key: String }));
  };
  const url = "https://api.invalid/report?access=hunter2";
  const errors = [await run([url, url], String), await run([UUID], () => ({ [UUID]: run }))];
  assert.match(errors[0].message, /duplicate key ".*report.*" at item 1/);
  assert.match(errors[1].message, /item 0 .*is a function/);
  assert.doesNotMatch(inspect(errors), /hunter2|3f2b1c9e/);
});

test("a scope that is named by a credential is in no event, yet differs from others", async () => {
  const scopes = new Set();
  const limiter = createLimiter({
    concurrency: 1,
    fetch: async () => new Response(null),
    perRequest: ({ headers }) => ({ scope: headers.get("x-api-key") ?? undefined }),
    onEvent: ({ scope }) => scopes.add(scope),
  });
  for (const headers of [{ "x-api-key": "damson" }, { "x-api-key": "quince" }, {}]) {
    await limiter.fetch("https://api.invalid/", { headers });
  }
  await limiter.run(String, { scope: UUID });
  assert.deepEqual(
    Array.from(scopes, (scope) => scope.replace(/ [0-9a-f]{8}$/, "")),
    ["[redacted]", "[redacted]", "https://api.invalid", "[redacted]"],
  );
});

test("control characters in a key reach a message only as escapes", async (t) => {
  const options = {
    checkpoint: fileCheckpoint(scratchPath(t)),
    job: "job",
    key: () => "a\x9b2J\u202eb",
  };
  await assert.rejects(mapSettled([1, 2], 1, String, options), /"a\\u009b2J\\u202eb"/);
});
