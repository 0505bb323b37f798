import { ask } from "../driver/queries.ts";
import { Ask } from "../driver/wire.ts";
import { BOOLEAN, check, checkOptions, number, POSITIVE_INTEGER, type Rules } from "../options.ts";

/** A retry policy, seen at one attempt. A flag that is left out is `false`. */
export interface RetryCase {
  /** Left out, `null` or 0 when no answer came. */
  status?: number | null | undefined;
  /** From 1. */
  attempt: number;
  /** The first call counts. */
  maxAttempts: number;
  idempotent?: boolean | undefined;
  writesSideEffect?: boolean | undefined;
  honorsRetryAfter?: boolean | undefined;
}

/** In the order of the core's `Review`. */
const REVIEWS = ["revert", "prove", "trust_stop", "trust"] as const;

export type RetryReview = (typeof REVIEWS)[number];

const RULES = {
  status: [
    "an HTTP status, or null",
    (value) => value === null || (Number.isInteger(value) && /^(0|[1-5]\d\d)$/.test(`${value}`)),
  ],
  attempt: POSITIVE_INTEGER,
  maxAttempts: number("a number", (n) => !Number.isNaN(n)),
  idempotent: BOOLEAN,
  writesSideEffect: BOOLEAN,
  honorsRetryAfter: BOOLEAN,
} satisfies Rules;

/** Labels a retry policy for code review. */
export function reviewRetry(policy: RetryCase): RetryReview {
  checkOptions(policy, RULES);
  for (const name of ["attempt", "maxAttempts"] as const) check(name, policy?.[name], RULES[name]);
  const { status, attempt, maxAttempts, idempotent, writesSideEffect, honorsRetryAfter } = policy;
  const flags = [idempotent, writesSideEffect, honorsRetryAfter].map((flag) => (flag ? 1 : 0));
  return REVIEWS[ask(Ask.review, status ?? 0, attempt, maxAttempts, ...flags)[0]!]!;
}
