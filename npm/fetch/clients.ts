// What `limiter.fetch` knows of the SDKs that call it and of the requests that they make. What is
// known of answers is in `crates/core/src/classify/providers.rs`.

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
