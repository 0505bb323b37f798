// The user's limits, in the form that the core takes.

import { checkReturned, DEFAULT_LIMITS, SCOPE_RULES } from "../api/options.ts";
import type { LimiterOptions, ScopeLimits } from "../api/types.ts";
import type * as wire from "../generated/wire.ts";

export function limitsOf(options: LimiterOptions, isShared: boolean): wire.Limits {
  return {
    concurrency: options.concurrency,
    rates: ratesOf(options),
    maxWait: options.maxWait ?? DEFAULT_LIMITS.maxWait,
    maxQueue: options.maxQueue ?? DEFAULT_LIMITS.maxQueue,
    isShared,
  };
}

/** Throws what `perScope` does, or a `TypeError` for what it returns. */
export function scopeLimitsOf({ perScope }: LimiterOptions, name: string): wire.ScopeLimits {
  const limits = perScope?.(name);
  checkReturned("perScope", limits, SCOPE_RULES);
  return { concurrency: limits?.concurrency, rates: ratesOf(limits ?? {}) };
}

function ratesOf({
  requestsPerSecond,
  requestsPerMinute,
  tokensPerMinute,
}: ScopeLimits): wire.Rates {
  return { requestsPerSecond, requestsPerMinute, tokensPerMinute };
}
