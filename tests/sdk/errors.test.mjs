import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { generateText, streamText } from "ai";
import axios from "axios";
import got from "got";
import ky from "ky";
import { classify } from "paceline";
import { neverAnswer, reset, scriptedServer } from "../support/scripted-server.mjs";
import {
  aiModel,
  anthropic,
  CALLS,
  errorOf,
  eventStream,
  gemini,
  openai,
  prompt,
} from "./clients.mjs";

const failure = (status, error, headers) => ({
  status,
  headers,
  body: { error: { message: "No.", ...error } },
});

async function verdictOf(promise) {
  const { kind, waitMs } = await classify(await errorOf(promise));
  return waitMs === undefined ? kind : `${kind} ${waitMs}`;
}

async function drain(stream) {
  for await (const _ of await stream);
}

for (const [name, call] of Object.entries(CALLS)) {
  describe(`an error from ${name}`, { concurrency: true }, () => {
    const verdictOn = async (t, reply) => verdictOf(call((await scriptedServer(t, reply)).url));

    test("gives the kind of its status", async (t) => {
      assert.equal(await verdictOn(t, failure(401)), "permanent");
      assert.equal(await verdictOn(t, failure(429)), "throttled");
      assert.equal(await verdictOn(t, failure(503)), "transient");
    });

    // Its errors have no headers.
    if (name !== "genai") {
      test("gives the wait in its headers", async (t) => {
        assert.equal(await verdictOn(t, failure(429, {}, { "retry-after": 7 })), "throttled 7000");
      });
    }

    // It keeps only the name and the message, which have a test of their own.
    if (name !== "aws") {
      test("gives the code and the wait in its body", async (t) => {
        assert.equal(await verdictOn(t, failure(429, { code: "insufficient_quota" })), "quota");
        const message = "Please try again in 1.5s.";
        assert.equal(await verdictOn(t, failure(429, { message })), "throttled 1500");
      });
    }

    test("is transient when the connection is reset", async (t) => {
      assert.equal(await verdictOn(t, reset), "transient");
    });

    // It takes no signal.
    if (name !== "stripe") {
      test("is permanent when the caller cancels", async (t) => {
        const controller = new AbortController();
        const { url } = await scriptedServer(t, () => controller.abort());
        assert.equal(await verdictOf(call(url, { signal: controller.signal })), "permanent");
      });
    }
  });
}

test("a client's own timeout is transient", async (t) => {
  const { url } = await scriptedServer(t, neverAnswer);
  const options = { timeout: 20, maxRetries: 0 };
  const verdicts = await Promise.all(
    [
      openai(url, options).chat.completions.create(prompt),
      anthropic(url, options).messages.create(prompt),
      axios.get(url, { timeout: 20, proxy: false }),
      ky.get(url, { timeout: 20, retry: 0 }),
      got(url, { timeout: { request: 20 }, retry: { limit: 0 } }),
      fetch(url, { signal: AbortSignal.timeout(20) }),
    ].map(verdictOf),
  );
  assert.deepEqual(verdicts, Array(6).fill("transient"));
});

test("AWS errors are told apart by name and message", async (t) => {
  for (const [status, name, message, verdict] of [
    [400, "ThrottlingException", "Slow down.", "throttled"],
    [429, "ThrottlingException", "Too many tokens per day, please wait.", "quota"],
    [429, "ModelNotReadyException", "Loading.", "transient"],
    [400, "ServiceQuotaExceededException", "Over.", "quota"],
  ]) {
    const headers = { "x-amzn-errortype": name };
    const { url } = await scriptedServer(t, { status, headers, body: { message } });
    assert.equal(await verdictOf(CALLS.aws(url)), verdict, name);
  }
});

test("Gemini's details are found in the message, even when it is encoded twice", async (t) => {
  const quota = (quotaId) => ({
    error: { code: 429, details: [{ violations: [{ quotaId }] }, { retryDelay: "31s" }] },
  });
  const { url } = await scriptedServer(
    t,
    { status: 429, body: quota("RequestsPerMinute") },
    { status: 429, body: JSON.stringify(quota("RequestsPerMinute")) },
    { status: 429, body: quota("RequestsPerDay") },
  );
  for (const verdict of ["throttled 31000", "throttled 31000", "quota"]) {
    assert.equal(await verdictOf(CALLS.genai(url)), verdict);
  }
});

test("an error from genai's interactions gives its wait and its code", async (t) => {
  const spent = failure(429, { code: "insufficient_quota" });
  const { url } = await scriptedServer(t, failure(429, {}, { "retry-after": 7 }), spent);
  const ask = () => gemini(url).interactions.create({ model: "m", input: "Hi" }, { maxRetries: 0 });
  assert.equal(await verdictOf(ask()), "throttled 7000");
  assert.equal(await verdictOf(ask()), "quota");
});

test("Octokit's 403 is a throttle only when it says so", async (t) => {
  const { url } = await scriptedServer(
    t,
    { status: 403, body: { message: "You have exceeded a secondary rate limit." } },
    { status: 403, body: { message: "Resource not accessible by integration" } },
  );
  assert.equal(await verdictOf(CALLS.octokit(url)), "throttled 60000");
  assert.equal(await verdictOf(CALLS.octokit(url)), "permanent");
});

test("axios's body is read when it was asked for as bytes, and left when it is a stream", async (t) => {
  const { url } = await scriptedServer(t, failure(429, { code: "insufficient_quota" }));
  const get = (responseType) => verdictOf(axios.get(url, { responseType, proxy: false }));
  assert.equal(await get("arraybuffer"), "quota");
  assert.equal(await get("stream"), "throttled");
});

test("the ai package's RetryError is judged by its last error", async (t) => {
  const headers = { "retry-after-ms": 1 };
  const spent = failure(429, { code: "insufficient_quota" }, headers);
  const { url } = await scriptedServer(t, failure(503, {}, headers), spent);
  const error = await errorOf(generateText({ model: aiModel(url), prompt: "Hi", maxRetries: 1 }));
  assert.equal(error.name, "AI_RetryError");
  assert.equal((await classify(error)).kind, "quota");
});

test("an error event in a stream is classified though its status was 200", async (t) => {
  const overloaded = { type: "error", error: { type: "overloaded_error", message: "Overloaded" } };
  const spent = {
    error: { type: "insufficient_quota", code: "insufficient_quota", message: "No" },
  };
  const { url } = await scriptedServer(t, eventStream([overloaded]), eventStream([spent]));
  const streaming = { ...prompt, stream: true };

  assert.equal(await verdictOf(drain(anthropic(url).messages.create(streaming))), "transient");
  assert.equal(await verdictOf(drain(openai(url).chat.completions.create(streaming))), "quota");
  const { error } = await new Promise((onError) => {
    streamText({ model: aiModel(url), prompt: "Hi", maxRetries: 0, onError }).consumeStream();
  });
  assert.equal((await classify(error)).kind, "quota");
});
