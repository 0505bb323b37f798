/** Tokens that were really used. */
export interface Usage {
  /** With the part that came from a cache. */
  inputTokens: number;
  cachedTokens: number;
  /** With any reasoning. */
  outputTokens: number;
}

/** A cap on what a limiter spends in its life. */
export interface Budget {
  limit: number;
  /** What a call costs, in the unit of `limit`. Default: its input and output tokens. */
  price?: ((usage: Usage & { model: string }) => number) | undefined;
}
