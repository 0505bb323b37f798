import type { AttemptRecord } from "../api/outcome.ts";
import type { Call } from "../api/types.ts";
import type { Usage } from "../api/usage.ts";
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
  unsettled: Call | undefined = undefined;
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
