// The words for each way in which the core can end a call.

import { type ErrorCode, PacelineError } from "../errors.ts";
import type { Terms } from "./terms.ts";
import { type Deadline, Fault } from "./wire.ts";

export function timeoutError(terms: Terms, deadline: Deadline, cause?: unknown): PacelineError {
  const subject = { timeout: "attempt", totalTimeout: "call", idleTimeout: "response body" };
  const limit = terms[deadline] ?? terms.timeout;
  const message = `the ${subject[deadline]} ran past its ${deadline} of ${limit} ms`;
  return new PacelineError("TIMEOUT", message, { cause });
}

/** `cause` is how the last attempt ended, if there was one. */
export function faultError(
  terms: Terms,
  fault: number,
  waitMs: number | undefined,
  cause: unknown,
): PacelineError {
  if (fault === Fault.totalTimeout) return timeoutError(terms, "totalTimeout", cause);
  const retryAt = waitMs === undefined ? undefined : Math.ceil(Date.now() + waitMs);
  const [code, message] = describe(fault, Math.ceil((waitMs ?? 0) / 1000));
  return new PacelineError(code, message, { cause, retryAt });
}

function describe(fault: number, seconds: number): [ErrorCode, string] {
  switch (fault) {
    case Fault.quota:
      return [
        "QUOTA",
        "a quota or balance is spent; calls can go on once it is topped up or reset",
      ];
    case Fault.waitTooLong:
      return [
        "WAIT_TOO_LONG",
        `the provider is refusing calls for longer than maxWait; the next may go in ${seconds} s`,
      ];
    case Fault.stalled:
      return [
        "STALLED",
        "calls that were told to stop are still running: pass call.signal to the work that they do",
      ];
    case Fault.queueFull:
      return ["QUEUE_FULL", "more than maxQueue calls are waiting"];
    case Fault.storeUnavailable:
      return ["STORE_UNAVAILABLE", "the store has not answered for longer than maxWait"];
    default:
      return ["TOO_LARGE", "the call's cost is more than tokensPerMinute, so it can never start"];
  }
}
