import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { mapLimit, mapSettled } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { range } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const named = (checkpoint, more) => ({ checkpoint, job: "job", key: (id) => `id-${id}`, ...more });
const never = () => assert.fail("it cannot be read");

test("failures become dead letters with their attempts, and run again", async (t) => {
  const checkpoint = fileCheckpoint(scratchPath(t));
  const options = named(checkpoint, { idempotent: true, maxAttempts: 2 });
  const busy = Object.assign(new Error("busy", { cause: new RangeError("deep") }), { status: 503 });
  const answers = [
    () => "fine",
    () => Promise.reject(busy),
    () => new Response("", { status: 404 }),
  ];
  await mapSettled(range(3), 3, (id) => answers[id](), options);

  const letters = await checkpoint.deadLetters();
  const [one, two] = ["id-1", "id-2"].map((key) => letters.find((l) => l.key === key).failure);
  assert.equal(letters.length, 2);
  assert.equal(one.kind, "transient");
  assert.deepEqual(one.error, {
    name: "Error",
    message: "busy",
    cause: { name: "RangeError", message: "deep" },
  });
  assert.deepEqual(
    one.attempts.map(({ status }) => status),
    [503, 503],
  );
  assert.deepEqual([two.kind, two.error.message], ["permanent", "HTTP 404"]);

  assert.deepEqual(await mapLimit(range(3), 3, (id) => id, options), ["fine", 1, 2]);
  assert.deepEqual(await checkpoint.deadLetters(), []);
});

test("recorded failures hold no credentials, and survive anything thrown", async (t) => {
  const path = scratchPath(t);
  const cyclic = new Error("round");
  cyclic.cause = cyclic;
  const thrown = [
    Object.assign(new Error("failed"), { config: { headers: { Authorization: "hunter2" } } }),
    new Error("GET https://ada:hunter2@example.com/v1?page=1&sig=hunter2 failed"),
    new Error("Incorrect API key provided: sk-proj-hunter2hunter2."),
    new Error("outer", { cause: new Error('sent {"x-api-key":"hunter2"}') }),
    new Error("Authorization: Token hunter2"),
    "Bearer hunter2hunter2 has expired",
    `no such account ${"hunter2".repeat(5)}`,
    { message: "x".repeat(1e6) },
    cyclic,
    undefined,
    Symbol("odd"),
    Object.create(null),
    new Proxy({}, { get: never }),
  ];
  const checkpoint = fileCheckpoint(path);
  await mapSettled(range(thrown.length), 4, (id) => Promise.reject(thrown[id]), named(checkpoint));
  const text = readFileSync(path, "utf8");
  assert.doesNotMatch(text, /hunter2/);
  assert.match(text, /example\.com\/v1/);
  assert.ok(text.length < 20_000);
  assert.equal((await checkpoint.deadLetters()).length, thrown.length);
});
