import {
  BOOLEAN,
  check,
  checkOptions,
  number,
  POSITIVE_INTEGER,
  type Rules,
} from "../api/options.ts";
import { review } from "../engine/queries.ts";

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

export type RetryReview = "revert" | "prove" | "trust_stop" | "trust";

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
  const label = review({
    status: policy.status || undefined,
    attempt: policy.attempt,
    maxAttempts: policy.maxAttempts,
    idempotent: policy.idempotent === true,
    writesSideEffect: policy.writesSideEffect === true,
    honorsRetryAfter: policy.honorsRetryAfter === true,
  });
  return label === "trustStop" ? "trust_stop" : label;
}
