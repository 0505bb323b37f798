import type { Call } from "./call.ts";

/** Ids for calls that the core has yet to hear of: one that is live, and one that has succeeded. */
export const UNREPORTED = 2 ** 29;
export const PASSED = -2;

/** Successes between two steps. It bounds how stale the core's view can get. */
const MOST_PASSED = 65_536;

/**
 * The calls that use the core's allowance. They start without a crossing, and those that succeed
 * within the turn are only counted. Any other event ends the allowance, and reports them first.
 */
export class Express {
  /** Slots left. Negative while the core wants to decide on each start. */
  allowance = -1;
  /** Successes that the core has yet to count. */
  passed = 0;
  /** The calls, linked in order of submission. Those from `waiting` on have not started. */
  first: Call | undefined = undefined;
  waiting: Call | undefined = undefined;
  private last: Call | undefined = undefined;

  /** Some call is still at work, and needs a deadline; or it is time to catch the core up. */
  get needsStep(): boolean {
    return this.first !== this.waiting || this.passed >= MOST_PASSED;
  }

  /** False if the core has to be asked. */
  admit(call: Call): boolean {
    if (this.allowance <= 0) return false;
    this.allowance--;
    call.id = UNREPORTED;
    if (this.first) this.last!.next = call;
    else this.first = call;
    this.last = call;
    this.waiting ??= call;
    return true;
  }

  /** Enters each submitter's context once for a run of its calls. */
  start(): void {
    while (this.waiting) {
      // Not through `within`, so that the engine can inline the hottest path of all.
      const { context } = this.waiting;
      if (context) context.runInAsyncScope(this.startRun, this);
      else this.startRun();
    }
  }

  /** Not done as each succeeds, so that a failure in the same turn still stops the next start. */
  deliver(): void {
    for (let call = this.first; call?.id === PASSED; call = this.first) {
      this.first = call.next;
      call.next = undefined;
      if (!this.first) this.last = undefined;
      this.passed++;
      this.allowance++;
      call.onDone();
    }
  }

  /** Lets go of the calls, which the core now knows of. */
  clear(): void {
    this.first = this.waiting = this.last = undefined;
    this.passed = 0;
    this.allowance = Math.min(this.allowance, 0);
  }

  private startRun(): void {
    const { context } = this.waiting!;
    // A worker can end the allowance, which takes the rest of the calls away.
    for (let call = this.waiting; call && call.context === context; call = this.waiting) {
      this.waiting = call.next;
      call.start();
    }
  }
}
