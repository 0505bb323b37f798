// The user's limits, in the form that the core takes.

import { checkReturned, DEFAULT_LIMITS, SCOPE_RULES } from "../api/options.ts";
import type { LimiterOptions, ScopeLimits } from "../api/types.ts";
import type * as wire from "../generated/wire.ts";
import type { Terms } from "./ports.ts";

type Named = readonly [name: string, limits: wire.ScopeLimits];

export function limitsOf(
  options: LimiterOptions,
  isShared: boolean,
  spentBefore: number,
): wire.Limits {
  return {
    concurrency: options.concurrency,
    rates: ratesOf(options),
    maxWait: options.maxWait ?? DEFAULT_LIMITS.maxWait,
    maxQueue: options.maxQueue ?? DEFAULT_LIMITS.maxQueue,
    budget: options.budget?.limit,
    spentBefore,
    isShared,
  };
}

/** Throws what `perScope` does, or a `TypeError` for what it returns. */
function scopeLimitsOf({ perScope }: LimiterOptions, name: string): wire.ScopeLimits {
  const limits = perScope?.(name);
  checkReturned("perScope", limits, SCOPE_RULES);
  return { concurrency: limits?.concurrency, rates: ratesOf(limits ?? {}) };
}

/** The scopes that a call's limits come from, by name: its own, and its model's if those differ. */
export function scopesOf(options: LimiterOptions, { scope, request }: Terms): Named[] {
  if (!scope) return [];
  const own: Named = [scope, scopeLimitsOf(options, scope)];
  if (!request?.labels || !request.model) return [own];
  const name = `${scope}/${request.model}`;
  const limits = scopeLimitsOf(options, name);
  const isAlike = (other: wire.ScopeLimits) => JSON.stringify(other) === JSON.stringify(limits);
  return isAlike(own[1]) || isAlike({ concurrency: undefined, rates: ratesOf({}) })
    ? [own]
    : [own, [name, limits]];
}

function ratesOf({
  requestsPerSecond,
  requestsPerMinute,
  tokensPerMinute,
}: ScopeLimits): wire.Rates {
  return { requestsPerSecond, requestsPerMinute, tokensPerMinute };
}
