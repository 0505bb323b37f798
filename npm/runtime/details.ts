import type { AttemptRecord } from "../api/outcome.ts";
import type { Usage } from "../api/usage.ts";
import type { Attempt } from "./attempt.ts";
import type { Offspring } from "./offspring.ts";
import type { Seat } from "./pool.ts";
import type { InnerTime } from "./timesheet.ts";

/** What most calls never need, kept apart so that they are quick to make. */
export class Details {
  readonly records: AttemptRecord[] = [];
  /** Of the running attempt. */
  offspring: Offspring | undefined = undefined;
  cancelled: { reason: unknown; isAbort: boolean } | undefined = undefined;
  /** An attempt that was interrupted, while its work goes on. */
  unsettled: Attempt | undefined = undefined;
  seat: Seat | undefined = undefined;
  /** The name of the member that has the attempt, or its latest request. */
  servedBy: string | undefined = undefined;
  usage: Usage | undefined = undefined;
  key: string | undefined = undefined;
  eventId: number | undefined = undefined;
  /** Only if it has listeners. */
  submittedAt = 0;
  /** Of its running attempt, and of the attempt that it was submitted inside. */
  inner: InnerTime | undefined = undefined;
  outer: InnerTime | undefined = undefined;
}

let lastSuccess: readonly AttemptRecord[] | undefined;

/** Quick calls that took equally long share one record, which halves their outcomes' memory. */
export function successAfter(time: number): readonly AttemptRecord[] {
  const durationMs = Math.round(time);
  if (lastSuccess?.[0]?.durationMs === durationMs) return lastSuccess;
  return (lastSuccess = Object.freeze([Object.freeze({ kind: "ok", durationMs } as const)]));
}
