// Tokens that were really used: counted for the limiter, and for the calls that they were used in.

import { check, checkOptions, isObject, TOKENS, USAGE_RULES } from "../api/options.ts";
import type { Call } from "../api/types.ts";
import { NO_USAGE, type Usage } from "../api/usage.ts";
import type { UsageReading, UsageSource } from "../generated/wire.ts";
import type { Submission } from "./ports.ts";

export function sum(usage: Usage | undefined = NO_USAGE, other: Partial<Usage>, times = 1): Usage {
  const of = (field: keyof Usage) => usage[field] + times * (other[field] ?? 0);
  return {
    inputTokens: of("inputTokens"),
    cachedTokens: of("cachedTokens"),
    cacheWriteTokens: of("cacheWriteTokens"),
    outputTokens: of("outputTokens"),
  };
}

/** `isCurrent`: the core still knows of the attempt that has used it. */
export function countUsage(
  call: Submission,
  source: UsageSource,
  reading: UsageReading,
  model: string,
  isCurrent = call.id >= 0,
): void {
  const [{ runtime, account }, added] = [call, reading.stated];
  const id = isCurrent ? call.id : undefined;
  if (added) {
    call.addUsage(added, model);
    const usage = source === "caller" ? call.offspring().usage! : added;
    runtime.events().usage(id, { usage, added, source });
  }
  // A request that is gone has been charged what it was presumed to cost.
  if (!account || (!isCurrent && source !== "caller")) return;
  for (const till of account.tills) {
    const charge = till.charge(reading, model);
    runtime.events().charge(id, charge);
  }
}

/** A bare number does not say how it divides, and is counted as output, which is the dearer. */
export function reportUsage(
  call: Submission,
  report: Parameters<Call["reportUsage"]>[0],
  isCurrent: boolean,
): void {
  if (isObject(report)) checkOptions(report, USAGE_RULES);
  else check("tokens", report, TOKENS);
  const given = isObject(report) ? report : { outputTokens: report };
  const stated = sum(undefined, given);
  // As in an answer, these are parts of the input.
  stated.inputTokens = Math.max(stated.inputTokens, stated.cachedTokens + stated.cacheWriteTokens);
  const reading = { stated, guess: stated, isComplete: true, isKnown: true, isUncountable: false };
  countUsage(call, "caller", reading, given.model ?? call.offspring().model, isCurrent);
}
