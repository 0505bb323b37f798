import type { Report } from "./report.ts";
import type { RunningCall } from "./running.ts";
import type { Stats } from "./stats.ts";

/** Items that ended in the same way. */
export interface FailureGroup {
  count: number;
  isSkipped: boolean;
  /** That of the first, as one line without credentials. */
  reason: string;
}

/** A batch at one moment. Counts are of items, unless they say otherwise. */
export interface Progress extends Pick<Stats, "limitedBy" | "limitedUntil"> {
  /** Unknown for a lazy source until it ends. */
  total: number | undefined;
  /** Ended `ok`, in this run or an earlier one. */
  done: number;
  /** Those of `done` that came from the checkpoint. */
  restored: number;
  /** Ran, and ended in any other way. */
  failed: number;
  /** Will never start, because the batch stopped. */
  skipped: number;
  running: number;
  /** Yet to start, or between attempts. Of a lazy source, only those read so far. */
  waiting: number;
  /** Attempts after a call's first, those of the workers' own requests included. */
  retries: number;
  /** Attempts that the provider refused, with a 429 or its like. */
  throttled: number;
  /** Only if the batch has its own `budget`: what has been spent of it, in earlier runs too. */
  spent?: number;
  /** Items ended per second: lately, or in the last report over the whole run. */
  rate: number;
  /** How many calls may run at once now: the cap, or less if the provider takes less. */
  concurrency: number;
  elapsedMs: number;
  /** The time left at this rate, if the total and a rate are known, and items are still ending. */
  etaMs: number | undefined;
  /** Only when no item has ended for a while: the oldest call at work, if there is one. */
  oldest?: RunningCall | undefined;
  /** At the same times: the last failure of a scope that has served nothing since, as one line. */
  trouble?: string | undefined;
  /** `"ended"` in the last report, and only there. */
  state: "running" | "stopping" | "ended";
  /** At the end only: the `report()` of the batch's limiter, even if that is just a number. */
  report?: Report;
  /** At the end only: why items failed or were skipped. */
  failures?: FailureGroup[];
}
