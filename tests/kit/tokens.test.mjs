import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { fakeClock, mockVendor } from "paceline/testing";
import { assertWithin, range } from "../support/scenario.mjs";

const [CHAT, MESSAGES] = ["/v1/chat/completions", "/v1/messages"];
const words = (count) => "word ".repeat(count);
const user = (content) => ({ messages: [{ role: "user", content }] });
/** With the three that mark a message. */
const promptOf = (tokens) => user(words(tokens - 3));

function start(t, options) {
  const clock = fakeClock();
  t.after(clock.restore);
  const vendor = mockVendor({ latency: 0, ...options });
  const post = (path, fields, init) => {
    const body = JSON.stringify({ model: "m", ...user("Hi"), ...fields });
    return vendor.fetch(path, { method: "POST", body, ...init });
  };
  const send = (...args) => clock.run(post(...args));
  const recordOf = (...args) => send(...args).then(() => vendor.requests.at(-1));
  return { clock, vendor, post, send, recordOf };
}

const left = ({ headers }, unit) => Number(headers.get(`anthropic-ratelimit-${unit}-remaining`));

function png(width, height) {
  const bytes = Buffer.alloc(60_000);
  bytes.write("\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "latin1");
  bytes.writeUInt32BE(width, 16);
  bytes.writeUInt32BE(height, 20);
  return bytes.toString("base64");
}

function jpeg(width, height) {
  const metadata = [0xff, 0xe1, 0, 6, 0xff, 0xc0, 0, 0];
  const frame = [0xff, 0xc2, 0, 17, 8, height >> 8, height & 255, width >> 8, width & 255];
  return Buffer.from([0xff, 0xd8, ...metadata, ...frame]).toString("base64");
}

function wav(seconds) {
  const bytes = Buffer.alloc(seconds * 48_000);
  bytes.write("RIFF....WAVEfmt ");
  bytes.writeUInt32LE(48_000, 28);
  return bytes.toString("base64");
}

describe("input", () => {
  const image = (data, detail) => ({
    type: "image_url",
    image_url: { url: `data:image/png;base64,${data}`, detail },
  });
  const source = (type, data, form = "base64") => ({ type, source: { type: form, data } });
  const pdf = btoa("%PDF-1.4 /Type /Pages /Type /Page /Type/Page");

  // The figures for images are the examples in each provider's guide.
  for (const [name, path, part, tokens] of [
    ["text", CHAT, { type: "text", text: 'Say "internationally" 2030 times' }, 9],
    ["a square image", CHAT, image(png(1024, 1024)), 765],
    ["a tall JPEG", CHAT, image(jpeg(2048, 4096)), 1105],
    ["an image in low detail", CHAT, image(png(4096, 8192), "low"), 85],
    ["an unreadable image", CHAT, image("!"), 765],
    ["5 s of sound", CHAT, { type: "input_audio", input_audio: { data: wav(5) } }, 50],
    ["two pages", CHAT, { type: "file", file: { file_data: pdf } }, 2 * (1500 + 765)],
    ["a small image", MESSAGES, source("image", png(200, 200)), 54],
    ["a megapixel", MESSAGES, source("image", jpeg(1000, 1000)), 1334],
    ["a huge image", MESSAGES, source("image", png(8000, 8000)), 1600],
    ["two pages", MESSAGES, source("document", pdf), 2 * (1500 + 1247)],
    ["a text document", MESSAGES, source("document", words(7), "text"), 7],
  ]) {
    test(`at ${path}, the count for ${name} is ${tokens}`, async (t) => {
      const { inputTokens } = await start(t).recordOf(path, user([part]));
      assert.equal(inputTokens - 3, tokens);
    });
  }

  test("fields that are no part of the prompt cost nothing", async (t) => {
    const fields = { ...promptOf(50), metadata: { note: words(500) } };
    assert.equal((await start(t).recordOf(CHAT, fields)).inputTokens, 50);
  });

  test("a body of any shape is answered", async (t) => {
    const { send } = start(t);
    for (const messages of [
      null,
      7,
      [null, [{}], { role: "user", content: [{ type: "image" }] }],
    ]) {
      assert.equal((await send(MESSAGES, { messages, max_tokens: "many" })).status, 200);
    }
  });

  test("another API's /messages is not taken for a model's", async (t) => {
    const response = await start(t).send("/rooms/1/messages", { model: undefined });
    assert.deepEqual(await response.json(), { path: "/rooms/1/messages" });
  });
});

describe("OpenAI's rules", () => {
  test("the larger of the input and the output limit is charged, and not given back", async (t) => {
    const limits = [{ tokens: 10_000 }];
    const { send } = start(t, { dialect: "openai", limits, outputTokens: 5 });
    const after = async (fields) =>
      (await send(CHAT, fields)).headers.get("x-ratelimit-remaining-tokens");
    assert.equal(await after({ ...promptOf(100), max_tokens: 4000 }), "6000");
    assert.equal(await after({ ...promptOf(1000), max_completion_tokens: 10 }), "5000");
    const { error } = await (await send(CHAT, { max_tokens: 6000 })).json();
    assert.match(error.message, /Limit 10000, Used 5000, Requested 6000\. .* again in 6s\./);
  });

  test("a repeated prefix is cached in steps of 128, and is still charged", async (t) => {
    const { recordOf } = start(t);
    const ask = (content) => ({
      messages: [{ role: "system", content: words(1997) }, ...user(content).messages],
    });
    assert.equal((await recordOf(CHAT, ask("One"))).cachedTokens, 0);
    const { cachedTokens, tokens } = await recordOf(CHAT, ask("Two"));
    assert.deepEqual([cachedTokens, tokens], [1920, 2004]);
  });
});

describe("Anthropic's rules", () => {
  const limits = [{ requests: 50, per: 60_000 }, { inputTokens: 30_000 }, { outputTokens: 6000 }];
  const anthropic = { dialect: "anthropic", limits };

  test("max_tokens is ignored, and each bucket is published to the nearest thousand", async (t) => {
    const { send } = start(t, { ...anthropic, outputTokens: 1400 });
    const response = await send(MESSAGES, { ...promptOf(2600), max_tokens: 64_000 });
    assert.deepEqual(
      ["requests", "input-tokens", "output-tokens", "tokens"].map((unit) => left(response, unit)),
      [49, 27_000, 5000, 32_000],
    );
  });

  test("the output header dates from a whole answer's end, and from a stream's start", async (t) => {
    const { send } = start(t, { ...anthropic, outputTokens: 3000, latency: 10_000 });
    const whole = await send(MESSAGES, promptOf(5000));
    // In those 10 s, 5,000 of input and 1,000 of output came back.
    assert.deepEqual([left(whole, "input-tokens"), left(whole, "output-tokens")], [25_000, 4000]);
    assert.equal(left(await send(MESSAGES, { stream: true }), "output-tokens"), 4000);
  });

  for (const [form, options] of Object.entries({
    "a whole answer": { latency: 10_000 },
    "a stream": { stream: { chunks: 10, every: 1000 } },
  })) {
    const stream = "stream" in options;

    test(`the output of ${form} is charged as it is produced`, async (t) => {
      const outputTokens = ({ index }) => (index === 0 ? 10_000 : 0);
      const { clock, vendor, post } = start(t, { ...anthropic, ...options, outputTokens });
      const calls = [post(MESSAGES, { stream })];
      for (const wait of [5000, 3000]) {
        await clock.advance(wait);
        calls.push(post(MESSAGES));
      }
      const [, early, late] = await clock.run(Promise.all(calls));
      assert.deepEqual([early.status, late.status], [200, 429]);
      assert.match((await late.json()).error.message, /of 6,000 output tokens per minute/);
      assertWithin(Number(late.headers.get("retry-after")), 13, 14);
      assert.equal(vendor.requests[2].inputTokens, 0, "a refused request spends nothing");
    });

    test(`${form} that is abandoned has spent only what was produced`, async (t) => {
      const { clock, vendor, post } = start(t, { ...options, outputTokens: 1000 });
      const signal = AbortSignal.timeout(stream ? 4500 : 4000);
      const text = post(MESSAGES, { stream }, { signal }).then((response) => response.text());
      await assert.rejects(clock.run(text), { name: "TimeoutError" });
      assert.equal(vendor.requests[0].outputTokens, 400);
    });
  }

  test("a marked prefix is charged when written, and free for five minutes after a use", async (t) => {
    const { clock, send, recordOf } = start(t, anthropic);
    const system = [{ type: "text", text: words(10_000), cache_control: { type: "ephemeral" } }];
    const use = async () => {
      const response = await send(MESSAGES, { system });
      const { usage } = await response.json();
      const counts = ["", "cache_creation_", "cache_read_"].map((n) => usage[`${n}input_tokens`]);
      return [...counts, left(response, "input-tokens")];
    };
    assert.deepEqual(await use(), [4, 10_000, 0, 20_000]);
    await clock.advance(299_000);
    assert.deepEqual(await use(), [4, 0, 10_000, 30_000]);
    await clock.advance(299_000);
    const { inputTokens, cachedTokens } = await recordOf(MESSAGES, { system });
    assert.deepEqual([inputTokens, cachedTokens], [10_004, 10_000]);
    await clock.advance(300_000);
    assert.deepEqual(await use(), [4, 10_000, 0, 20_000]);
  });

  test("a limit on all tokens counts the input and the output", async (t) => {
    const options = { dialect: "anthropic", limits: [{ tokens: 9000 }], outputTokens: 2000 };
    const { send } = start(t, options);
    await send(MESSAGES, { ...promptOf(1000), max_tokens: 64_000 });
    assert.equal(left(await send(MESSAGES), "tokens"), 6000);
  });
});

for (const [name, limit, expected] of [
  ["is shared by default", {}, [200, 429, 429, 429]],
  ["can be kept for each model", { perModel: true }, [200, 200, 200, 429]],
  ["can be shared by some models", { models: ["a", "b"] }, [200, 429, 200, 429]],
]) {
  test(`a limit ${name}`, async (t) => {
    const { vendor, send } = start(t, { limits: [{ requests: 1, ...limit }] });
    for (const model of "abca") await send(CHAT, { model });
    assert.deepEqual(
      vendor.requests.map(({ model, status }) => [model, status]),
      expected.map((status, n) => ["abca"[n], status]),
    );
  });
}

describe("an answer's length", () => {
  test("is spread over a range", async (t) => {
    const { clock, vendor, post } = start(t, { outputTokens: [10, 12] });
    await clock.run(Promise.all(range(40).map(() => post(CHAT))));
    const lengths = new Set(vendor.requests.map(({ outputTokens }) => outputTokens));
    assert.deepEqual([...lengths].sort(), [10, 11, 12]);
  });

  test("is known to latency", async (t) => {
    const latency = ({ outputTokens }) => 20 * outputTokens;
    const { recordOf } = start(t, { outputTokens: ({ inputTokens }) => 2 * inputTokens, latency });
    const { startedAt, endedAt } = await recordOf(CHAT, promptOf(50));
    assert.equal(endedAt - startedAt, 2000);
  });

  test("stops at the output limit, even where reply gives the text", async (t) => {
    const { send } = start(t, { reply: () => "one two three" });
    const { choices, usage } = await (await send(CHAT, { max_tokens: 2 })).json();
    assert.deepEqual(
      [choices[0].message.content, choices[0].finish_reason, usage.completion_tokens],
      ["one two ", "length", 2],
    );
  });
});

test("a bad length or limit is a TypeError that names it", async (t) => {
  for (const [options, message] of [
    [{ outputTokens: -1 }, /outputTokens must be an integer/],
    [{ outputTokens: [9, 3] }, /outputTokens must be .*\[least, most\]/],
    [{ limits: [{ inputTokens: 1, outputTokens: 1 }] }, /exactly one of/],
    [{ limits: [{ tokens: 1, perModel: "yes" }] }, /perModel must be true or false/],
    [{ limits: [{ tokens: 1, models: "m" }] }, /models must be an array/],
  ]) {
    assert.throws(() => mockVendor(options), { name: "TypeError", message });
  }
  const { send } = start(t, { outputTokens: () => 1.5 });
  await assert.rejects(send(CHAT), { name: "TypeError", message: /what outputTokens returns/ });
});
