// The user's limits, in the form that the core takes.

import type { ScopeLimits } from "../api/limits.ts";
import { checkReturned, copyOptions, DEFAULT_LIMITS, SCOPE_RULES } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import type { LimiterOptions } from "../api/types.ts";
import { digest } from "../engine/queries.ts";
import type * as wire from "../generated/wire.ts";
import type { Pool } from "./pool.ts";
import type { Terms } from "./ports.ts";

type Named = readonly [name: string, limits: wire.ScopeLimits];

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
function scopeLimitsOf({ perScope, pool }: LimiterOptions, name: string): wire.ScopeLimits {
  const given = perScope?.(name);
  checkReturned("perScope", given, SCOPE_RULES);
  const member = pool?.find((it) => it?.name === name);
  const own = Object.entries(member ? copyOptions(member, SCOPE_RULES) : {});
  const limits: ScopeLimits = {
    ...given,
    ...Object.fromEntries(own.filter(([, it]) => it !== undefined)),
  };
  return { concurrency: limits.concurrency, rates: ratesOf(limits) };
}

/** The scopes that a call's limits come from, by name: its own, and its model's if those differ. */
export function scopesOf(options: LimiterOptions, { scope, request }: Terms): Named[] {
  if (!scope || request?.isPooled) return [];
  const own: Named = [scope, scopeLimitsOf(options, scope)];
  if (!request?.labels || !request.model) return [own];
  const name = `${scope}/${request.model}`;
  const limits = scopeLimitsOf(options, name);
  const isAlike = (other: wire.ScopeLimits) => JSON.stringify(other) === JSON.stringify(limits);
  return isAlike(own[1]) || isAlike({ concurrency: undefined, rates: ratesOf({}) })
    ? [own]
    : [own, [name, limits]];
}

/** Gives what tells the core of the pool's members. Only this throws if `perScope` fails. */
export function membersOf(options: LimiterOptions, pool: Pool | undefined) {
  const limits = pool?.seats.map(({ name }) => {
    try {
      return scopeLimitsOf(options, name);
    } catch (cause) {
      throw new TypeError(`perScope failed for pool member ${quoted(name)}`, { cause });
    }
  });
  return (events: wire.EventWriter): void => {
    if (pool) events.clearPool();
    pool?.seats.forEach(({ id, name, isStandby, isRenewed, url, model, address }, index) => {
      events.addMember(id, {
        name,
        isStandby,
        isRenewed,
        hasUrl: !!url,
        model,
        address: url ? digest(address) : "",
      });
      events.configureScope(name, limits![index]!);
    });
  };
}

function ratesOf({
  requestsPerSecond,
  requestsPerMinute,
  tokensPerMinute,
}: ScopeLimits): wire.Rates {
  return { requestsPerSecond, requestsPerMinute, tokensPerMinute };
}
