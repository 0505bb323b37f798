// Tokens that were really used: counted for the limiter, and for the calls that they were used in.

import { check, checkOptions, isObject, TOKENS, USAGE_RULES } from "../api/options.ts";
import type { Call } from "../api/types.ts";
import type { Usage } from "../api/usage.ts";
import type { UsageSource } from "../generated/wire.ts";
import type { Submission } from "./ports.ts";

export const NO_USAGE: Usage = { inputTokens: 0, cachedTokens: 0, outputTokens: 0 };

export function sum(usage: Usage | undefined = NO_USAGE, other: Usage, times = 1): Usage {
  return {
    inputTokens: usage.inputTokens + times * other.inputTokens,
    cachedTokens: usage.cachedTokens + times * other.cachedTokens,
    outputTokens: usage.outputTokens + times * other.outputTokens,
  };
}

/** `added` is what is news: for a report, less what the attempt's answers have said. */
export function countUsage(
  call: Submission,
  source: UsageSource,
  usage: Usage,
  model: string,
  added = usage,
): void {
  const { runtime } = call;
  const price = runtime.till.ring(runtime.options.budget, usage, model);
  call.addUsage(added, model);
  // An answer may end after its call has been forgotten.
  const events = runtime.events();
  events.usage(call.id < 0 ? undefined : call.id, { usage, added, price, source });
}

/** A bare number does not say how it divides, and is counted as output, which is the dearer. */
export function reportUsage(call: Submission, report: Parameters<Call["reportUsage"]>[0]): void {
  const offspring = call.offspring();
  const given = isObject(report) ? report : { outputTokens: report };
  const { inputTokens = 0, cachedTokens = 0, outputTokens = 0, model = offspring.model } = given;
  const usage = { inputTokens, cachedTokens, outputTokens };
  countUsage(call, "caller", usage, model, sum(usage, offspring.usage ?? NO_USAGE, -1));
}

export function checkReport(report: unknown): void {
  if (isObject(report)) checkOptions(report, USAGE_RULES);
  else check("tokens", report, TOKENS);
}
