// What `limiter.fetch` knows of the SDKs that call it and of the requests that they make. What is
// known of answers is in `crates/core/src/classify/providers.rs`.

import { codeOf } from "../api/errors.ts";
import type { RequestSummary } from "../api/types.ts";
import { attempt } from "../evidence/text.ts";
import { membersOf } from "./fields.ts";

/** The openai and Anthropic SDKs do not repeat an answer that has this header. */
export const DO_NOT_RETRY = ["x-should-retry", "false"] as const;

/** Without it they repeat these statuses, even when the failure is permanent. */
export function isRepeatedBySdks(status: number): boolean {
  return [408, 409, 429].includes(status) || status >= 500;
}

/** They number their tries in this header, from 0, and wait at most 8 s between two. */
export const TRY_NUMBER = "x-stainless-retry-count";
export const LONGEST_SDK_WAIT = 8000;

/** Bedrock's `InvokeModel` gives its usage in headers, of which this is one. */
export const USAGE_HEADER = "x-amzn-bedrock-input-token-count";

/** Requests for a standing stream, by their method and a part of one header. */
export const SUBSCRIPTIONS = [
  // `EventSource`, and MCP's clients.
  ["GET", "accept", "text/event-stream"],
  // Later versions of MCP have this in place of the GET.
  ["POST", "mcp-method", "subscriptions/listen"],
] as const;

/** A message of MCP that awaits an answer, as against a reply or a notification. */
export function isMcpCall(headers: Headers | undefined, json: string): boolean {
  if (!headers?.has("mcp-protocol-version") && !headers?.has("mcp-session-id")) return false;
  return membersOf(json).filter((member) => /^\s*"(?:id|method)"/.test(member)).length === 2;
}

/** A client that pays no heed to `DO_NOT_RETRY`, and does not number its tries. */
export interface Framework {
  userAgent: RegExp;
  repeats(status: number): boolean;
  /** What it is to read in place of `text`. A throw fails the read. */
  body(text: string, answer: Response, request: RequestSummary): string;
  /** What it is to catch in place of `error`, if anything else. */
  error?(error: unknown, request: RequestSummary): Error | undefined;
}

/** Those that ai takes for a failure of the network, on Node and on Bun. */
const NETWORK_CODE = /^(ECONNRE|ETIMEDOUT|EPIPE|UND_ERR_|Connection|FailedToOpen)/;

export const FRAMEWORKS: readonly Framework[] = [
  // ai repeats an `APICallError` that `isRetryable`, which it sets by the status. But it passes on
  // one that is thrown at it, unless an `Error` among the causes has the code of a network failure.
  {
    userAgent: /ai-sdk.provider-utils/,
    // It does the same for an error that opens a stream, or a body that breaks.
    repeats: (status) => status === 200 || isRepeatedBySdks(status),
    body(text, { status, statusText, headers }, request) {
      const data = parsed(text) ?? parsed(text.match(/(?<=^data:).*"error".*/gm)?.at(-1));
      throw apiCallError(
        (data?.response ?? data)?.error?.message ?? data?.message ?? statusText,
        request,
        {
          statusCode: status,
          responseHeaders: Object.fromEntries(headers),
          responseBody: text,
          data,
        },
      );
    },
    error(error, request) {
      if (!(error instanceof Error) || codeOf(error)) return undefined;
      const { name, message, code } = (error.cause ?? error) as Error & { code?: unknown };
      const hasFailed = error.cause && /^(fetch failed|failed to fetch)$/i.test(error.message);
      if (!hasFailed && !NETWORK_CODE.test(`${code}`)) return undefined;
      const cause = { name, message, code, cause: error };
      return apiCallError(`Cannot connect to API: ${message}`, request, { cause });
    },
  },
  // LangChain sees only the openai SDK's error, whose `code` is the body's. Two codes stop it.
  {
    userAgent: /^langchainjs(-azure)?-openai/,
    repeats: (status) => status >= 408 && status !== 409 && status !== 413,
    body(text) {
      const given = parsed(text)?.error;
      const error = given?.message ? given : { message: text };
      if (error.code === "insufficient_quota") return text;
      const retold = { provider_code: error.code, ...error, code: "ECONNABORTED" };
      return JSON.stringify({ error: retold });
    },
  },
];

interface ErrorBody {
  message?: string;
  code?: unknown;
  error?: ErrorBody;
  response?: ErrorBody;
}

/** ai knows its errors by these symbols and not by their class, as several copies may be loaded. */
function apiCallError(message: string, { url, body }: RequestSummary, fields: object): Error {
  return Object.assign(new Error(message), fields, {
    name: "AI_APICallError",
    url,
    requestBodyValues: parsed(body),
    isRetryable: false,
    [Symbol.for("vercel.ai.error")]: true,
    [Symbol.for("vercel.ai.error.AI_APICallError")]: true,
  });
}

function parsed(text = ""): ErrorBody | undefined {
  return attempt(() => JSON.parse(text));
}
