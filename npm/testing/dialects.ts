import type { Unit } from "./meter.ts";

/** A rate limit's state at one moment. */
export interface Reading {
  unit: Unit;
  limit: number;
  remaining: number;
  /** The reset, as a wait from that moment and in epoch milliseconds. */
  reset: number;
  resetAt: number;
  per: number;
}

export type Readings = Partial<Record<Unit, Reading>>;

/** The limit by the minute that refused a request. */
export interface Shortage {
  model: string;
  unit: Unit;
  limit: number;
  used: number;
  requested: number;
  wait: number;
}

/** Why a request was turned away. */
export type Problem = "throttled" | "tooLarge" | "quota" | "other";

export type Fields = Record<string, string>;

/** How one family of providers words its limits. */
export interface Dialect {
  /** Given the tightest limit of each unit. */
  budgets?(readings: Readings): Fields;
  shortage?(shortage: Shortage): string;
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
    budgets: ({ requests, tokens }) =>
      fieldsFor([requests, tokens], ({ unit, limit, remaining, reset }) => ({
        [`x-ratelimit-limit-${unit}`]: `${limit}`,
        [`x-ratelimit-remaining-${unit}`]: `${remaining}`,
        [`x-ratelimit-reset-${unit}`]: goDuration(Math.ceil(reset)),
      })),
    shortage: ({ model, unit, limit, used, requested, wait }) =>
      `Rate limit reached for ${model} on ${WORDS[unit]} per min ` +
      `(${unit === "requests" ? "RPM" : "TPM"}): Limit ${limit}, Used ${used}, ` +
      `Requested ${requested}. Please try again in ${goDuration(Math.ceil(wait))}.`,
  },
  anthropic: {
    wait: retryAfter,
    budgets: ({ requests, inputTokens, outputTokens, tokens = sum(inputTokens, outputTokens) }) =>
      fieldsFor([requests, inputTokens, outputTokens, tokens], (reading) => {
        const { unit, limit, remaining, resetAt } = reading;
        const family = `anthropic-ratelimit-${WORDS[unit].replace(" ", "-")}`;
        const step = unit === "requests" ? 1 : 1000;
        return {
          date: new Date().toUTCString(),
          [`${family}-limit`]: `${limit}`,
          [`${family}-remaining`]: `${Math.round(remaining / step) * step}`,
          [`${family}-reset`]: rfc3339(seconds(resetAt)),
        };
      }),
    shortage: ({ unit, limit }) =>
      "This request would exceed the rate limit for your organization of " +
      `${limit.toLocaleString("en-US")} ${WORDS[unit]} per minute.`,
    error: (problem, message) => ({
      type: "error",
      error: { type: ANTHROPIC_TYPES[problem], message },
    }),
    quota: { status: 400, message: "Your credit balance is too low to access the API." },
  },
  github: {
    budgets: ({ requests }) =>
      fieldsFor([requests], ({ limit, remaining, resetAt }) => ({
        date: new Date().toUTCString(),
        "x-ratelimit-limit": `${limit}`,
        "x-ratelimit-remaining": `${remaining}`,
        "x-ratelimit-reset": `${seconds(resetAt)}`,
      })),
  },
  ietf: {
    wait: retryAfter,
    budgets: ({ requests }) =>
      fieldsFor([requests], ({ limit, remaining, reset, per }) => ({
        ratelimit: `"default";r=${remaining};t=${seconds(reset)}`,
        "ratelimit-policy": `"default";q=${limit};w=${seconds(per)}`,
      })),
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

const WORDS: Record<Unit, string> = {
  requests: "requests",
  tokens: "tokens",
  inputTokens: "input tokens",
  outputTokens: "output tokens",
};

function fieldsFor(readings: (Reading | undefined)[], word: (reading: Reading) => Fields): Fields {
  return Object.assign({}, ...readings.map((reading) => reading && word(reading)));
}

/** What Anthropic publishes as `tokens` when no limit covers both. Its reset is the earlier one. */
function sum(input: Reading | undefined, output: Reading | undefined): Reading | undefined {
  if (!input || !output) return undefined;
  return {
    ...(input.resetAt <= output.resetAt ? input : output),
    unit: "tokens",
    limit: input.limit + output.limit,
    remaining: input.remaining + output.remaining,
  };
}

function goDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${ms}ms`;
  const minutes = Math.floor(ms / 60_000);
  return `${minutes > 0 ? `${minutes}m` : ""}${(ms % 60_000) / 1000}s`;
}

function rfc3339(epochSeconds: number): string {
  return new Date(epochSeconds * 1000).toISOString().replace(".000", "");
}
