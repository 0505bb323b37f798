import type { ErrorCode } from "./errors.ts";
import type { Kind } from "./outcome.ts";
import type { Pace } from "./stats.ts";

/** Apart from a late value or item and a model's name, nothing here comes from a request, an answer or an error. */
export type EventDetail =
  /** An attempt starts. */
  | { type: "attempt" }
  /** The provider refused it. `waitMs` is its hint. */
  | { type: "throttled"; status: number | undefined; waitMs: number | undefined }
  /** It failed, and the next comes no sooner than `waitMs` from now. */
  | { type: "retry"; kind: Kind; waitMs: number }
  /** The call has its result. */
  | {
      type: "outcome";
      status: "fulfilled" | "rejected";
      kind: Kind;
      code: ErrorCode | undefined;
      /** The `key` of the item that it is, or is inside, or else that item's index. */
      key: string | number | undefined;
      /** The time that its attempts took, and the rest of the time since it was submitted. */
      durationMs: number;
      queuedMs: number;
      /** The model that the request, or a task's last request, was for. */
      model: string | undefined;
    }
  /** The attempt gave a value after it had timed out or been aborted. */
  | { type: "late"; value: unknown }
  /** Nothing in the scope starts for `waitMs`. */
  | { type: "pause"; waitMs: number }
  /** The scope's provider is down. Its calls are held, and none tests it for at least `waitMs`. */
  | { type: "outage"; waitMs: number }
  /** The scope's pace has changed. */
  | ({ type: "rate" } & Pace)
  /** `LATE_ITEM` has the `item`. */
  | { type: "warning"; code: WarningCode; message: string; item?: unknown };

export type WarningCode =
  | "BAD_VERDICT"
  | "OVER_PROVIDER_LIMIT"
  | "UNREAD_BODY"
  | "LATE_ITEM"
  | "NOT_IDEMPOTENT"
  | "NO_USAGE"
  | "STORE_MISMATCH"
  | "STORE_UNAVAILABLE";

export type PacelineEvent = EventDetail & {
  /** The same on every event of one call. */
  callId: number;
  lane: "task" | "request";
  scope: string;
  /** The name of the pool's member that has the attempt. */
  member?: string;
  /** The call's place in its batch. */
  index: number | undefined;
  /** From 1; 0 for a call that never started. */
  attempt: number;
};

export type Listener = (event: PacelineEvent) => unknown;

/** An observer that throws, or rejects, harms nothing. */
export function notify<Value>(observer: (value: Value) => unknown, value: Value): void {
  try {
    const result = observer(value);
    if (result instanceof Promise) result.catch(ignore);
  } catch {}
}

export function ignore(): void {}
