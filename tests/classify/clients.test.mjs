// Errors in the shapes that clients throw. Model-labelled, from each client's source or from memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { classify } from "paceline";

const thrown = (fields, message = "No") => Object.assign(new Error(message), fields);
const headers = { "retry-after": "2" };
class RateLimiterRes {
  _msBeforeNext = 250;
  get msBeforeNext() {
    return this._msBeforeNext;
  }
}

const CASES = {
  "Slack's throttle": [
    thrown({ code: "slack_webapi_rate_limited_error", retryAfter: 30 }),
    "throttled",
    30_000,
  ],
  "Slack's failed request": [thrown({ original: thrown({ code: "ECONNRESET" }) }), "transient"],
  "discord.js's throttle": [
    thrown({ name: "RateLimitError[/channels/:id]", retryAfter: 1250 }),
    "throttled",
    1250,
  ],
  "grammY's throttle": [
    thrown({ ok: false, error_code: 429, parameters: { retry_after: 7 } }),
    "throttled",
    7000,
  ],
  "SendGrid's status": [thrown({ code: 429, response: { headers } }), "throttled", 2000],
  "Hugging Face's answer": [
    thrown({ httpResponse: { status: 402, body: { error: "No credits left" } } }),
    "quota",
  ],
  "Cohere's headers": [thrown({ statusCode: 429, rawResponse: { headers } }), "throttled", 2000],
  "Cosmos DB's wait": [
    thrown({ code: 429, headers: { a: "b" }, retryAfterInMs: 40 }),
    "throttled",
    40,
  ],
  "rate-limiter-flexible's refusal": [new RateLimiterRes(), "throttled", 250],
  "gRPC's throttle": [thrown({ code: 8 }, "8 RESOURCE_EXHAUSTED: Quota exceeded."), "throttled"],
  "gRPC's oversized message": [
    thrown({ code: 8 }, "8 RESOURCE_EXHAUSTED: Received message larger than max (5 vs. 4)"),
    "permanent",
  ],
  "gRPC's outage": [thrown({ code: 14 }, "14 UNAVAILABLE: No connection established"), "transient"],
  "a refused HTTP/2 stream": [
    thrown(
      { code: "ERR_HTTP2_STREAM_ERROR" },
      "Stream closed with error code NGHTTP2_REFUSED_STREAM",
    ),
    "transient",
  ],
  "a clock skew that AWS has corrected": [
    thrown({ $metadata: { httpStatusCode: 403, clockSkewCorrected: true } }),
    "transient",
  ],
  "a bad AWS signature": [
    thrown({ name: "SignatureDoesNotMatch", $metadata: { httpStatusCode: 403 } }),
    "permanent",
  ],
  "the Workers limit on bindings": [
    thrown({}, "Too many API requests by single Worker invocation."),
    "quota",
  ],
  "a number with no answer beside it": [thrown({ code: 503 }), "permanent"],
  "a program's own lack of funds": [
    thrown({ code: "INSUFFICIENT_BALANCE" }, "Insufficient balance"),
    "permanent",
  ],
  "a throttle with a senseless wait": [
    thrown({ name: "RateLimitError", retryAfter: -1, retryAfterMs: NaN }),
    "throttled",
  ],
};

for (const [name, [error, kind, waitMs]] of Object.entries(CASES)) {
  test(`${name} is ${kind}`, async () => {
    const verdict = await classify(error);
    assert.deepEqual([verdict.kind, verdict.waitMs], [kind, waitMs]);
  });
}
