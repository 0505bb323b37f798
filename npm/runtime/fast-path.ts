import type { EventWriter } from "../generated/wire.ts";
import type { Submission } from "./ports.ts";

/** Ids for calls that the core has yet to hear of: one that is live, and one that has succeeded. */
const UNREPORTED = 2 ** 29;
const PASSED = -2;

/** Successes between two steps. It bounds how stale the core's view can get. */
const MOST_PASSED = 65_536;

/**
 * The calls that use the core's allowance. They start without a crossing, and those that succeed
 * within the turn are only counted. Any other event ends the allowance, and reports them first.
 *
 * `turn` stands in for a step, and does what the core would have commanded, in the same order.
 */
export class FastPath {
  /** Slots left. Negative while the core wants to decide on each start. */
  allowance = -1;
  /** Successes that the core has yet to count, and about when they were. */
  passed = 0;
  passedAt = 0;
  /** Successes since a call last outlived its turn. */
  streak = 0;
  /** The calls, linked in order of submission. Those from `waiting` on have yet to be chosen. */
  waiting: Submission | undefined = undefined;
  private first: Submission | undefined = undefined;
  private last: Submission | undefined = undefined;
  private running = 0;

  /** Some call is still at work, and needs a deadline; or it is time to catch the core up. */
  get needsStep(): boolean {
    return this.running > 0 || this.passed >= MOST_PASSED;
  }

  /** False if the core has to be asked. */
  admit(call: Submission): boolean {
    if (this.allowance <= 0) return false;
    this.allowance--;
    call.id = UNREPORTED;
    if (this.first) this.last!.next = call;
    else this.first = call;
    this.last = call;
    this.waiting ??= call;
    return true;
  }

  /** False if the core knows of the call, and so has to be told. */
  succeed(call: Submission): boolean {
    if (call.id !== UNREPORTED) return false;
    call.id = PASSED;
    this.running--;
    return true;
  }

  /** Delivers the calls that have passed, and starts those that wait. True if any started. */
  turn(): boolean {
    const { waiting } = this;
    let done = this.first;
    this.first = waiting;
    if (waiting) this.waiting = undefined;
    else this.last = undefined;
    while (done !== waiting) {
      const call = done!;
      done = call.next;
      call.next = undefined;
      this.passed++;
      this.streak++;
      if (this.allowance >= 0) this.allowance++;
      call.onDone();
    }
    return waiting !== undefined && this.startFrom(waiting);
  }

  /** As `turn`, when nothing has passed since. */
  start(): boolean {
    const { waiting } = this;
    this.waiting = undefined;
    return waiting !== undefined && this.startFrom(waiting);
  }

  /** Ends the allowance, and tells the core what was done under it. */
  report(events: EventWriter, ids: { enter(call: Submission): number }): void {
    if (this.passed > 0) events.passed(this.passed, this.passedAt);
    if (this.running > 0) this.streak = 0;
    let isChosen = true;
    for (let call = this.first; call; ) {
      const { id, next } = call;
      isChosen &&= call !== this.waiting;
      if (isChosen) events.started(ids.enter(call));
      else events.submit(ids.enter(call));
      if (id === PASSED) events.succeeded(call.id);
      // Chosen calls that have yet to start stay linked, for `startRun`.
      if (!isChosen || call.attempts > 0 || next === this.waiting) call.next = undefined;
      call = next;
    }
    this.clear();
  }

  *[Symbol.iterator](): Iterator<Submission> {
    for (let call = this.first; call; call = call.next) yield call;
  }

  clear(): void {
    this.first = this.waiting = this.last = undefined;
    this.passed = this.running = 0;
    this.allowance = -1;
  }

  private startFrom(first: Submission): true {
    for (let call: Submission | undefined = first; call; ) {
      // Not through `within`, so that the engine can inline the hottest path of all.
      const { context }: Submission = call;
      call = context ? context.runInAsyncScope(this.startRun, this, call) : this.startRun(call);
    }
    return true;
  }

  /** Starts the chosen calls that share the context of `first`, and gives the one after them. */
  private startRun(first: Submission): Submission | undefined {
    const { context } = first;
    let call: Submission | undefined = first;
    while (call && call.context === context) {
      const next: Submission | undefined = call.next === this.waiting ? undefined : call.next;
      if (call.id === UNREPORTED) this.running++;
      else call.next = undefined;
      call.start();
      call = next;
    }
    return call;
  }
}
