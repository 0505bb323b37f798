// The words for each way in which the core can end a call.

import { type ErrorCode, PacelineError } from "../api/errors.ts";
import type { Deadline, Ending, Failure, FailureCode } from "../generated/wire.ts";
import type { Submission, Terms } from "./ports.ts";

export function timeoutError(terms: Terms, deadline: Deadline, cause?: unknown): PacelineError {
  const subject = { timeout: "attempt", totalTimeout: "call", idleTimeout: "response body" };
  const limit = terms[deadline] ?? terms.timeout;
  const message = `the ${subject[deadline]} ran past its ${deadline} of ${limit} ms`;
  return new PacelineError("TIMEOUT", message, { cause });
}

type Worded = Exclude<FailureCode, "cancelled" | "totalTimeout">;

const WORDS: Record<Worded, (seconds: number) => [ErrorCode, string]> = {
  quota: () => [
    "QUOTA",
    "a quota or balance is spent; calls can go on once it is topped up or reset",
  ],
  budget: () => ["BUDGET", "the call does not fit in what is left of the budget"],
  badPrice: () => ["BUDGET", "budget.price has failed, so nothing more is spent"],
  uncountable: () => [
    "BUDGET",
    "the budget cannot see what the call costs; give it a cost, or a stream stream_options.include_usage",
  ],
  unauthorized: () => [
    "UNAUTHORIZED",
    "the provider answers every call with 401; calls can go on once the key is valid",
  ],
  unavailable: () => ["UNAVAILABLE", "the provider has failed every call for longer than maxWait"],
  waitTooLong: (seconds) => [
    "WAIT_TOO_LONG",
    `the provider is refusing calls for longer than maxWait; the next may go in ${seconds} s`,
  ],
  stalled: () => [
    "STALLED",
    "calls that were told to stop are still running: pass call.signal to the work that they do",
  ],
  queueFull: () => ["QUEUE_FULL", "more than maxQueue calls are waiting"],
  overloaded: () => ["OVERLOADED", "at the current pace the call would miss its totalTimeout"],
  stopped: () => ["STOPPED", "the call was not sent, because its batch has stopped"],
  closed: () => ["CLOSED", "the limiter has been closed"],
  tooLarge: () => [
    "TOO_LARGE",
    "the call's cost is more than tokensPerMinute, so it can never start",
  ],
  storeUnavailable: () => [
    "STORE_UNAVAILABLE",
    "the store has refused, or has not answered for longer than maxWait",
  ],
};

/** `cause` is how the last attempt ended, if there was one. */
export function errorOf(failure: Failure, terms: Terms, cause: unknown): PacelineError {
  if (failure.code === "totalTimeout") return timeoutError(terms, failure.code, cause);
  const waitMs = failure.retryAt;
  const retryAt = waitMs === undefined ? undefined : Math.ceil(Date.now() + waitMs);
  const [code, message] = WORDS[failure.code as Worded](Math.ceil((waitMs ?? 0) / 1000));
  return new PacelineError(code, message, { cause, retryAt });
}

/** For the failure that has ended the call, or else the stop that it has led to. */
export function errorAtEnd(call: Submission, ending: Ending): PacelineError | undefined {
  const reason = ending.failure ?? ending.handoff.stop;
  return reason && errorOf(reason, call.terms, causeOf(reason, call));
}

function causeOf({ code }: Failure, { runtime, account, result }: Submission): unknown {
  if (code === "storeUnavailable") return runtime.link?.lastError;
  return code === "badPrice" ? account?.tills.find((till) => till.error)?.error : result;
}
