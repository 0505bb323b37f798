import type { Budget } from "./usage.ts";

/** What `configure` can change while calls are running. */
export interface Limits {
  /** The most calls at once. A server that queues gets fewer. */
  concurrency: number;
  /** Ceilings that hold over every sliding window. Default: what the provider turns out to allow. */
  requestsPerSecond?: number | undefined;
  requestsPerMinute?: number | undefined;
  tokensPerMinute?: number | undefined;
  /** The longest pause, run of refusals or outage to wait out. Default: 5 minutes. */
  maxWait?: number | undefined;
  /** The most calls that may wait, batches aside. Default: 1,000,000. */
  maxQueue?: number | undefined;
  /** A spending cap. A call that cannot fit in what is left fails with `BUDGET`, unsent. */
  budget?: Budget | undefined;
}

/** The limits of one scope, beside the limiter's own. */
export interface ScopeLimits {
  concurrency?: number | undefined;
  requestsPerSecond?: number | undefined;
  requestsPerMinute?: number | undefined;
  tokensPerMinute?: number | undefined;
}
