// What a request is taken to cost before its answer says.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter } from "paceline";
import { chat, modelBatch } from "../support/models.mjs";
import { assertWithin, range, scenario } from "../support/scenario.mjs";
import { lostOf } from "../support/troubled.mjs";

const ORIGIN = "https://api.invalid";
const TEXT = "abc ".repeat(1000);
const base64 = (start, bytes) => Buffer.from(start.padEnd(bytes, "x"), "latin1").toString("base64");
const PICTURE = base64("\x89PNG\r\n", 300_000);
const post = (body, path = "/v1/chat/completions") => [ORIGIN + path, { method: "POST", body }];
const json = (body, path) => post(JSON.stringify(body), path);
const withPart = (part, path) => json({ model: "m", messages: [{ content: [part] }] }, path);

/** Each is about 1,000 tokens. */
const REQUESTS = {
  text: () => post(TEXT),
  "text in Chinese": () => post("語".repeat(1333)),
  bytes: () => post(new TextEncoder().encode(TEXT)),
  "an ArrayBuffer": () => post(new TextEncoder().encode(TEXT).buffer),
  "a Blob": () => post(new Blob([TEXT])),
  "a Request": () => [new Request(...post(TEXT))],
  URLSearchParams: () => post(new URLSearchParams({ q: "abcd".repeat(1000) })),
  "JSON in bytes, with an output limit": () => post(Buffer.from('{"max_tokens":1000}')),
  "two answers of 500": () => json({ max_completion_tokens: 500, n: 2 }),
  "a tool whose schema mentions max_tokens": () =>
    json({ tools: [{ default: { max_tokens: 90_000 } }], input: TEXT.slice(80) }),
  "a picture in a data URL": () =>
    withPart({ image_url: { url: `data:image/png;base64,${PICTURE}` } }),
  "a picture by its URL": () => withPart({ image_url: { url: "https://example.com/a.png" } }),
  "Anthropic's picture": () =>
    withPart({ source: { media_type: "image/png", data: PICTURE } }, "/v1/messages"),
  "Gemini's picture": () => json({ contents: [{ parts: [{ inlineData: { data: PICTURE } }] }] }),
  "Bedrock's picture": () => withPart({ image: { format: "png", source: { bytes: PICTURE } } }),
  "a minute of sound": () => withPart({ input_audio: { data: base64("ID3", 1_000_000) } }),
  "a short PDF": () => withPart({ file: { file_data: base64("%PDF-1.7", 40_000) } }),
  "Anthropic's output limit": () => json({ max_tokens: 64_000, system: TEXT }, "/v1/messages"),
  "Gemini's output limit": () =>
    json({ contents: TEXT, generationConfig: { maxOutputTokens: 65_536 } }),
};

for (const [name, request] of Object.entries(REQUESTS)) {
  scenario(`${name} counts as about 1,000 tokens`, async (clock) => {
    let sent = 0;
    const fetch = async () => {
      sent += clock.elapsed < 60_000;
      return new Response();
    };
    const limiter = createLimiter({ concurrency: 4, tokensPerMinute: 10_500, fetch });
    await Promise.all(range(12).map(() => limiter.fetch(...request())));
    assert.equal(sent, 10);
  });
}

scenario("usage corrects an estimate that is 200 times too high", async (clock) => {
  const { run } = modelBatch({ outputTokens: 50 }, { tokensPerMinute: 100_000 });
  await run(600, () => ({ max_tokens: 30_000 }));
  assertWithin(clock.elapsed, 9000, 15_000);
});

scenario("usage corrects one that is 20 times too low, and the ceiling then holds", async () => {
  const { run, vendor } = modelBatch(
    { outputTokens: 2400 },
    { tokensPerMinute: 100_000, concurrency: 8 },
  );
  const startedAt = performance.now();
  await run(200);
  const inFirstMinute = vendor.requests.filter((it) => it.startedAt < startedAt + 60_000);
  assertWithin(inFirstMinute.length, 38, 40);
});

scenario("headers correct an output limit that the provider does not charge", async (clock) => {
  const limits = [{ tokens: 100_000 }];
  const { run } = modelBatch({ limits, dialect: "openai", tokens: () => 500 });
  assert.deepEqual(lostOf(await run(1000, () => ({ max_tokens: 64_000 }))), []);
  assertWithin(clock.elapsed, 235_000, 1.1 * 240_000);
});

scenario("an abort while a Request's body is read rejects at once", async () => {
  const { limiter, url, vendor } = modelBatch();
  const controller = new AbortController();
  const answer = limiter.fetch(new Request(url, { ...chat(), signal: controller.signal }));
  controller.abort(new Error("no more"));
  await assert.rejects(answer, /no more/);
  assert.equal(vendor.count(), 0);
});

// Reading a file takes real time.
test("a form has its model, and a recording in it counts by its length", async () => {
  const body = new FormData();
  body.set("model", "whisper");
  body.set("file", new Blob([new Uint8Array(1_000_000)], { type: "audio/mpeg" }));
  const price = ({ model, inputTokens }) => (model === "whisper" ? inputTokens : 0);
  const fetch = async () => new Response();
  const limiter = createLimiter({ concurrency: 1, fetch, budget: { limit: 1e6, price } });
  await limiter.fetch(...post(body));
  await limiter.run(() => {});
  assertWithin(limiter.stats().spent, 1000, 1300);
});
