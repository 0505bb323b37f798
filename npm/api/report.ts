import type { Obstacle, Pace } from "./stats.ts";
import type { Usage } from "./usage.ts";

/** Why a call failed: the kind of its last answer, unless there is more to say. */
export type FailureCause =
  | "throttled"
  | "quota"
  | "transient"
  | "permanent"
  | "timeout"
  | "unauthorized"
  | "outage"
  | "budget"
  | "cancelled";

/** Where the time went. Together these are the report's `elapsedMs`. */
export interface Times {
  /** The next call could not start, by the reason that `limitedBy` gives. Zeros are left out. */
  heldMs: Partial<Record<Obstacle, number>>;
  /** Calls were at work, and another could have started. */
  unheldMs: number;
  /** There was no call. */
  idleMs: number;
}

export interface Spending {
  /** Input and output together. */
  tokens: number;
  usage: Usage;
  /** Of the limiter's `budget`, in its unit. A batch's own budget is in its progress, as `spent`. */
  spent: number;
}

/** A short stretch of a scope's time. It is as long as the report's `sliceMs`. */
export interface TimeSlice {
  /** From the start of the run. */
  startMs: number;
  sent: number;
  throttled: number;
  /** On average. */
  inFlight: number;
  /** How much of it was held by an outage, by `pause()`, and by a wait after a refusal. */
  outageMs: number;
  pausedMs: number;
  throttledMs: number;
  /** At its end, if anything but the cap set one. */
  limit: Pace | undefined;
}

/** The tasks or the requests of one scope. */
export interface ScopeReport extends Times, Spending {
  /** Without credentials. Empty for tasks that name no scope. */
  name: string;
  /** `"pool"` is the wait for any member. `"others"` is all the scopes after the first 64. */
  type: "scope" | "member" | "pool" | "others";
  /** Absent for `"others"`, which has both. */
  lane: "task" | "request" | undefined;
  /** Calls that have ended. */
  succeeded: number;
  failed: number;
  /** Those of `failed`, by cause. Zeros are left out. */
  failures: Partial<Record<FailureCause, number>>;
  /** Attempts: all of them, those after a call's first, and those that were refused. */
  sent: number;
  retries: number;
  throttled: number;
  /** The last limit in force other than the cap, and where it is known from. */
  limit: Pace | undefined;
  /** At most 128 slices, up to the scope's last call. */
  timeline: TimeSlice[];
}

/** A limiter's whole run, as plain data. Its own times follow the busiest scope of each moment. */
export interface Report extends Times, Spending {
  /** Since the first call or batch. */
  elapsedMs: number;
  /** The cap. */
  concurrency: number;
  /** The time that workers and tasks have spent outside the calls inside them, added over them. */
  workerMs: number;
  /** The time that requests have been in flight, bodies included, added over them. */
  requestMs: number;
  /**
   * How many times longer the quickest later call took than the quickest of the first, in whichever
   * of those two has more time. Well over 1 is the mark of a queue. Absent with too few calls.
   */
  slowdown: number | undefined;
  sliceMs: number;
  /** Requests and then tasks, each in the order of their first calls. */
  scopes: ScopeReport[];
}
