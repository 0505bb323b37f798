/** Tokens that were really used. */
export interface Usage {
  /** With the next two. */
  inputTokens: number;
  /** Read from a cache. */
  cachedTokens: number;
  /** Written to a cache, which some providers charge more for. */
  cacheWriteTokens: number;
  /** With any reasoning. */
  outputTokens: number;
}

/** @internal */
export const NO_USAGE: Usage = {
  inputTokens: 0,
  cachedTokens: 0,
  cacheWriteTokens: 0,
  outputTokens: 0,
};

/** A cap on what a limiter spends in its life, or a batch over all its runs. */
export interface Budget {
  limit: number;
  /** What a call costs, in the unit of `limit`. Default: its input and output tokens. */
  price?: ((usage: Usage & { model: string }) => number) | undefined;
}
