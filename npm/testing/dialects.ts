/** A rate limit's state just after a request was admitted or refused. */
export interface Reading {
  unit: "requests" | "tokens";
  limit: number;
  remaining: number;
  reset: number;
  per: number;
}

/** Why a request was turned away. */
export type Problem = "throttled" | "tooLarge" | "quota" | "other";

export type Fields = Record<string, string>;

/** How one family of providers words its limits. */
export interface Dialect {
  /** Given the tightest limit of each unit. */
  budget?(reading: Reading): Fields;
  wait?(ms: number): Fields;
  error?(problem: Problem, message: string): unknown;
  quota?: { status: number; message: string };
}

const seconds = (ms: number) => Math.ceil(ms / 1000);
const milliseconds = (ms: number) => ({ "retry-after-ms": `${Math.ceil(ms)}` });

export const retryAfter = (ms: number): Fields => ({ "retry-after": `${seconds(ms)}` });

export const DIALECTS = {
  none: {},
  "retry-after": { wait: retryAfter },
  "retry-after-ms": { wait: milliseconds },
  openai: {
    wait: (ms) => ({ ...retryAfter(ms), ...milliseconds(ms) }),
    budget: ({ unit, limit, remaining, reset }) => ({
      [`x-ratelimit-limit-${unit}`]: `${limit}`,
      [`x-ratelimit-remaining-${unit}`]: `${remaining}`,
      [`x-ratelimit-reset-${unit}`]: goDuration(Math.ceil(reset)),
    }),
  },
  anthropic: {
    wait: retryAfter,
    budget: ({ unit, limit, remaining, reset }) => ({
      date: new Date().toUTCString(),
      [`anthropic-ratelimit-${unit}-limit`]: `${limit}`,
      [`anthropic-ratelimit-${unit}-remaining`]: `${remaining}`,
      [`anthropic-ratelimit-${unit}-reset`]: rfc3339(seconds(Date.now() + reset)),
    }),
    error: (problem, message) => ({
      type: "error",
      error: { type: ANTHROPIC_TYPES[problem], message },
    }),
    quota: { status: 400, message: "Your credit balance is too low to access the API." },
  },
  github: {
    budget: ({ unit, limit, remaining, reset }): Fields =>
      unit === "tokens"
        ? {}
        : {
            date: new Date().toUTCString(),
            "x-ratelimit-limit": `${limit}`,
            "x-ratelimit-remaining": `${remaining}`,
            "x-ratelimit-reset": `${seconds(Date.now() + reset)}`,
          },
  },
  ietf: {
    wait: retryAfter,
    budget: ({ unit, limit, remaining, reset, per }): Fields =>
      unit === "tokens"
        ? {}
        : {
            ratelimit: `"default";r=${remaining};t=${seconds(reset)}`,
            "ratelimit-policy": `"default";q=${limit};w=${seconds(per)}`,
          },
  },
} satisfies Record<string, Dialect>;

export type DialectName =
  "none" | "retry-after" | "retry-after-ms" | "openai" | "anthropic" | "github" | "ietf";

export const DEFAULT_QUOTA = { status: 429, message: "The account has run out of credit." };

/** OpenAI's envelope, which many other providers have taken up. */
export function defaultError(problem: Problem, message: string): unknown {
  return { error: { message, type: OPENAI_CODES[problem], code: OPENAI_CODES[problem] } };
}

const OPENAI_CODES: Record<Problem, string | null> = {
  throttled: "rate_limit_exceeded",
  tooLarge: "rate_limit_exceeded",
  quota: "insufficient_quota",
  other: null,
};

const ANTHROPIC_TYPES: Record<Problem, string> = {
  throttled: "rate_limit_error",
  tooLarge: "rate_limit_error",
  quota: "invalid_request_error",
  other: "error",
};

function goDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${ms}ms`;
  const minutes = Math.floor(ms / 60_000);
  return `${minutes > 0 ? `${minutes}m` : ""}${(ms % 60_000) / 1000}s`;
}

function rfc3339(epochSeconds: number): string {
  return new Date(epochSeconds * 1000).toISOString().replace(".000", "");
}
