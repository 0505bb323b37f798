import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { BedrockRuntimeClient, ConverseCommand } from "@aws-sdk/client-bedrock-runtime";
import { GoogleGenAI } from "@google/genai";
import { request } from "@octokit/request";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { generateText } from "ai";
import axios from "axios";
import got from "got";
import ky from "ky";
import OpenAI from "openai";
import Stripe from "stripe";

const apiKey = "test-key";
export const prompt = { model: "m", max_tokens: 16, messages: [{ role: "user", content: "Hi" }] };

export const openai = (baseURL, options) => new OpenAI({ apiKey, baseURL, ...options });
export const anthropic = (baseURL, options) => new Anthropic({ apiKey, baseURL, ...options });
export const aiModel = (baseURL, options) =>
  createOpenAI({ apiKey, baseURL, ...options }).chat("m");

export const gemini = (baseUrl, fetch) =>
  new GoogleGenAI({ apiKey, httpOptions: { baseUrl, fetch } });

/** One call through each client, with its own retries off and, where it takes one, this `fetch`. */
export const CALLS = {
  openai: (url, { fetch, signal } = {}) =>
    openai(url, { fetch, maxRetries: 0 }).chat.completions.create(prompt, { signal }),
  anthropic: (url, { fetch, signal } = {}) =>
    anthropic(url, { fetch, maxRetries: 0 }).messages.create(prompt, { signal }),
  genai: (url, { fetch, signal } = {}) =>
    gemini(url, fetch).models.generateContent({
      model: "m",
      contents: "Hi",
      config: { abortSignal: signal },
    }),
  ai: (url, { fetch, signal } = {}) =>
    generateText({
      model: aiModel(url, { fetch }),
      prompt: "Hi",
      maxRetries: 0,
      abortSignal: signal,
    }),
  axios: (url, { fetch, signal } = {}) =>
    axios.get(url, { signal, proxy: false, ...(fetch && { adapter: "fetch", env: { fetch } }) }),
  ky: (url, { fetch, signal } = {}) => ky.get(url, { signal, retry: 0, ...(fetch && { fetch }) }),
  got: (url, { signal } = {}) => got(url, { signal, retry: { limit: 0 } }),
  octokit: (url, { fetch, signal } = {}) =>
    request("GET /user", { baseUrl: url, request: { fetch, signal } }),
  aws: (endpoint, { signal } = {}) =>
    new BedrockRuntimeClient({
      endpoint,
      region: "us-east-1",
      credentials: { accessKeyId: "test", secretAccessKey: "test" },
      defaultsMode: "standard",
      maxAttempts: 1,
      // Bedrock's default handler speaks only HTTP/2.
      requestHandler: new NodeHttpHandler(),
    }).send(new ConverseCommand({ modelId: "m", messages: [] }), { abortSignal: signal }),
  stripe: (url, { fetch } = {}) => {
    const { hostname: host, port } = new URL(url);
    const httpClient = fetch && Stripe.createFetchHttpClient(fetch);
    const options = { host, port, protocol: "http", maxNetworkRetries: 0, telemetry: false };
    return new Stripe(apiKey, { ...options, httpClient }).customers.create({ name: "Ada" });
  },
};

/** What `promise` rejects with. */
export function errorOf(promise) {
  return promise.then(
    () => Promise.reject(new Error("The call succeeded")),
    (error) => error,
  );
}

export function eventStream(events) {
  const text = (event) =>
    `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
  return { headers: { "content-type": "text/event-stream" }, body: events.map(text).join("") };
}
