import type { AttemptRecord } from "../types.ts";
import type { Attempt } from "./attempt.ts";
import type { GivenUp } from "./given-up.ts";

/** What most calls never need, kept apart so that they are quick to make. */
export class Details {
  readonly records: AttemptRecord[] = [];
  /** Of the last attempt: its HTTP status, and what an inner layer said of its failure. */
  status: number | undefined = undefined;
  inner: GivenUp | undefined = undefined;
  /** The last failure of a call that the running attempt submitted. */
  childFailure: GivenUp | undefined = undefined;
  /** The same, unless another of them has succeeded since. */
  lastChild: GivenUp | undefined = undefined;
  cancelled: { reason: unknown; isAbort: boolean } | undefined = undefined;
  /** An attempt that was interrupted, while its work goes on. */
  unsettled: Attempt | undefined = undefined;
  /** The attempt that this call's submitter ran in, on whichever limiter. */
  outer: Attempt | undefined = undefined;
  key: string | undefined = undefined;
  eventId: number | undefined = undefined;

  noteChild(failure: GivenUp | undefined): void {
    this.lastChild = failure;
    this.childFailure = failure ?? this.childFailure;
  }
}

let lastSuccess: readonly AttemptRecord[] | undefined;

/** Quick calls that took equally long share one record, which halves their outcomes' memory. */
export function successAfter(time: number): readonly AttemptRecord[] {
  const durationMs = Math.round(time);
  if (lastSuccess?.[0]?.durationMs === durationMs) return lastSuccess;
  return (lastSuccess = Object.freeze([Object.freeze({ kind: "ok", durationMs } as const)]));
}
