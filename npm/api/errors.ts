import type { Outcome } from "./outcome.ts";

export type ErrorCode =
  /** An attempt, a whole call or a response body ran past its deadline. */
  | "TIMEOUT"
  /** A model's stream ended before the model had finished. */
  | "BROKEN_ANSWER"
  /** The provider says that a quota or a balance is spent. */
  | "QUOTA"
  /** The call does not fit in what is left of its limiter's or its batch's `budget`, or cannot be counted. */
  | "BUDGET"
  /** The provider keeps answering 401. */
  | "UNAUTHORIZED"
  /** The provider has been down for `maxWait`. */
  | "UNAVAILABLE"
  /** The provider will not take calls within `maxWait`. */
  | "WAIT_TOO_LONG"
  /** Work that ignores its signal has held every slot for too long. */
  | "STALLED"
  /** The item was never sent, because its batch or its scope stopped. `cause` says why. */
  | "SKIPPED"
  | "TOO_MANY_ITEMS"
  | "QUEUE_FULL"
  /** The call or batch would miss its `totalTimeout` at the current pace, so it was never sent. */
  | "OVERLOADED"
  /** The work came after the limiter's `close`, or was aborted at its timeout. */
  | "CLOSED"
  /** The call's `cost` is more than `tokensPerMinute`. */
  | "TOO_LARGE"
  /** The checkpoint could not be opened, read or written, or two items have one key. */
  | "CHECKPOINT"
  /** The store that shares the limits has refused, or has not answered for `maxWait`. */
  | "STORE_UNAVAILABLE"
  /** A batch was cut short by its `stopSignal`, its `signal`, or a source that threw. */
  | "STOPPED"
  | "ABORTED"
  | "SOURCE_FAILED"
  /** A fault in paceline itself, which is the `cause`. The limiter goes on working. */
  | "INTERNAL";

interface Details {
  cause?: unknown;
  retryAt?: number | undefined;
  outcomes?: Outcome[];
}

/** A failure that paceline itself decided on. A worker's own error is never wrapped in one. */
export class PacelineError extends Error {
  override readonly name = "PacelineError";
  readonly code: ErrorCode;
  /** When a call can next succeed, in milliseconds since the epoch. */
  declare readonly retryAt?: number;
  /** What a batch that was cut short had done. */
  declare readonly outcomes?: Outcome[];

  constructor(code: ErrorCode, message: string, { cause, retryAt, outcomes }: Details = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    if (retryAt !== undefined) this.retryAt = retryAt;
    // Not enumerable, so that logging the error does not print every item and result.
    if (outcomes) Object.defineProperty(this, "outcomes", { value: outcomes });
  }
}

export function internalError(cause: unknown): PacelineError {
  if (codeOf(cause) === "INTERNAL") return cause as PacelineError;
  return new PacelineError("INTERNAL", "paceline failed while handling the call", { cause });
}

/** Of a `PacelineError`. Anything can be thrown, and even `instanceof` throws on a revoked proxy. */
export function codeOf(thrown: unknown): ErrorCode | undefined {
  try {
    return thrown instanceof PacelineError ? thrown.code : undefined;
  } catch {
    return undefined;
  }
}
