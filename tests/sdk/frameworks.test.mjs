// ai and LangChain with their own retries left on.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { ChatOpenAI, OpenAIEmbeddings } from "@langchain/openai";
import { APICallError, generateText, streamText } from "ai";
import OpenAI from "openai";
import { classify, createLimiter, mapSettled } from "paceline";
import { failure } from "../support/scenario.mjs";
import { reset, scriptedServer } from "../support/scripted-server.mjs";
import { keepLocal } from "./agents.mjs";
import { aiModel } from "./clients.mjs";

keepLocal();

const apiKey = "test-key";
const failing = (status, code = "slow_down") => ({
  status,
  headers: { "retry-after": 0 },
  body: { error: { message: "No.", code } },
});
const limited = (options) => createLimiter({ concurrency: 4, maxAttempts: 3, ...options }).fetch;
const langChain = (baseURL, fetch) => ({ apiKey, model: "m", configuration: { baseURL, fetch } });

const CALLS = {
  generateText: (url, fetch) => generateText({ model: aiModel(url, { fetch }), prompt: "Hi" }),
  "generateText on Anthropic": (baseURL, fetch) => {
    const model = createAnthropic({ apiKey, baseURL, fetch })("m");
    return generateText({ model, prompt: "Hi", maxOutputTokens: 16 });
  },
  async streamText(url, fetch) {
    const model = aiModel(url, { fetch });
    for await (const part of streamText({ model, prompt: "Hi", onError() {} }).fullStream) {
      if (part.type === "error") throw part.error;
    }
  },
  ChatOpenAI: (url, fetch) => new ChatOpenAI(langChain(url, fetch)).invoke("Hi"),
  "ChatOpenAI's stream": (url, fetch) => new ChatOpenAI(langChain(url, fetch)).stream("Hi"),
  OpenAIEmbeddings: (url, fetch) => new OpenAIEmbeddings(langChain(url, fetch)).embedQuery("Hi"),
};

describe("at its defaults", { concurrency: true, timeout: 30_000 }, () => {
  for (const [name, call] of Object.entries(CALLS)) {
    for (const [what, reply, idempotent, sends, kind] of [
      ["a 429", failing(429), undefined, 3, "throttled"],
      ["a 500", failing(500), true, 3, "transient"],
      ["a 502 in HTML", { status: 502, body: "<h1>No.</h1>" }, undefined, 1, "transient"],
      ["a 422", failing(422), true, 1, "permanent"],
      ["a spent quota", failing(429, "insufficient_quota"), true, 1, "quota"],
    ]) {
      test(`${name}, always getting ${what}, sends ${sends} in all and is ${kind}`, async (t) => {
        const { url, requests } = await scriptedServer(t, reply);
        const error = await failure(call(url, limited({ idempotent })));
        const status = error.status ?? error.statusCode;
        const seen = [requests.length, (await classify(error)).kind, status];
        assert.deepEqual(seen, [sends, kind, reply.status]);
      });
    }
  }

  for (const name of ["generateText", "ChatOpenAI"]) {
    test(`${name} sends the same call again when its user makes it again`, async (t) => {
      const { url, requests } = await scriptedServer(t, failing(429));
      const fetch = limited({ maxAttempts: 1 });
      for (const sends of [1, 2]) {
        await failure(CALLS[name](url, fetch));
        assert.equal(requests.length, sends);
      }
    });

    test(`${name} in an idempotent batch, through two limiters, sends 3 in all`, async (t) => {
      const { url, requests } = await scriptedServer(t, failing(429));
      const fetch = limited({ fetch: limited() });
      const worker = () => CALLS[name](url, fetch);
      const [{ kind }] = await mapSettled([0], 1, worker, { idempotent: true });
      assert.deepEqual([kind, requests.length], ["throttled", 3]);
    });

    test(`a wrapper under ${name} sees the answer's status, and its body in a clone`, async (t) => {
      const { url } = await scriptedServer(t, failing(500));
      let seen;
      const logging = async (...args) => {
        const response = await limited()(...args);
        seen = [response.status, await response.clone().json()];
        return response;
      };
      assert.match((await failure(CALLS[name](url, logging))).message, /No\./);
      assert.deepEqual(seen, [500, failing(500).body]);
    });
  }

  test("ai's error has all that ai would have put in it", async (t) => {
    const { url } = await scriptedServer(t, failing(500));
    const own = await failure(generateText({ model: aiModel(url), prompt: "Hi", maxRetries: 0 }));
    const error = await failure(CALLS.generateText(url, limited()));
    assert.ok(APICallError.isInstance(error));
    for (const field of ["name", "message", "url", "statusCode", "responseBody", "data"]) {
      assert.deepEqual(error[field], own[field], field);
    }
    assert.deepEqual(
      [error.requestBodyValues.model, error.responseHeaders["retry-after"]],
      ["m", "0"],
    );
  });

  test("ai, always reset, sends 3 in all and reports the reset", async (t) => {
    const { url, requests } = await scriptedServer(t, reset);
    const error = await failure(CALLS.generateText(url, limited({ idempotent: true })));
    assert.ok(APICallError.isInstance(error));
    const seen = [requests.length, error.cause.code, (await classify(error)).kind];
    assert.deepEqual(seen, [3, "ECONNRESET", "transient"]);
  });

  test("ai gets any other error of the wrapped fetch as it is", async () => {
    const error = Object.assign(new Error("no token"), { code: "NO_TOKEN" });
    const fetch = limited({ fetch: () => Promise.reject(error) });
    assert.equal(await failure(CALLS.generateText("http://api.invalid", fetch)), error);
  });

  test("LangChain's error keeps its class, its message and the provider's code", async (t) => {
    const { url } = await scriptedServer(t, failing(429));
    const error = await failure(CALLS.ChatOpenAI(url, limited()));
    assert.ok(error instanceof OpenAI.RateLimitError);
    assert.match(error.message, /^429 No\./);
    assert.equal(error.error.provider_code, "slow_down");
  });
});
