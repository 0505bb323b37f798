import type { Usage } from "./usage.ts";

export interface Counts {
  /** Slots in use. */
  running: number;
  /** Calls that are queued, or between attempts. */
  waiting: number;
  succeeded: number;
  failed: number;
  retries: number;
  /** Refusals, such as 429s. */
  throttled: number;
}

export type Obstacle =
  | "concurrency"
  | "paused"
  | "throttled"
  | "pace"
  | "backoff"
  | "requestsPerSecond"
  | "requestsPerMinute"
  | "tokensPerMinute"
  | "quota"
  | "unauthorized"
  | "outage"
  | "latency"
  | "store"
  | "budget";

export type PaceSource = "options" | "headers" | "refusals" | "overload" | "latency";

/** The pace in use. A rate is absent while nothing is known to limit it. */
export interface Pace {
  concurrency: number;
  requestsPerSecond: number | undefined;
  tokensPerMinute: number | undefined;
  /** Where the limit that sets this pace is known from. Absent when it is just the cap. */
  source: PaceSource | undefined;
}

export interface MemberStats extends Pace, Pick<Stats, "limitedBy" | "limitedUntil"> {
  name: string;
  /** Its attempts: at work, dealt with, refused, and failed through its own fault. */
  running: number;
  served: number;
  throttled: number;
  failed: number;
}

export interface Stats extends Pace, Pick<Counts, "running" | "waiting" | "retries" | "throttled"> {
  /** Why the next call cannot start now. */
  limitedBy: Obstacle | undefined;
  /** When that ends or is next tested, if it is known, in milliseconds since the epoch. */
  limitedUntil: number | undefined;
  /** So far, by what answers and `reportUsage` have said. */
  usage: Usage;
  /** Of the limiter's `budget`, in its unit. A batch's own budget is in its progress, as `spent`. */
  spent: number;
  /** Only with a pool. */
  members?: MemberStats[];
  /** Workers and `run`. */
  tasks: Counts;
  /** `fetch`. */
  requests: Counts;
}
