import { type Listener, notify } from "../api/events.ts";
import type { Progress } from "../api/progress.ts";
import type { RunningCall } from "../api/running.ts";
import type { Obstacle } from "../api/stats.ts";
import { Failures } from "./failures.ts";
import type { BatchPort } from "./plan.ts";
import { type Ended, isDone, Relay, type Sink, type Stop } from "./sink.ts";

/** Often enough to look live, and seldom enough that a slow observer costs the batch nothing. */
const INTERVAL = 250;
/** The rate looks back this long, or further if it takes that to see enough items end. */
const RATE_SPAN = 30_000;
const RATE_ITEMS = 20;
/** A batch in which no item has ended for this long says what it is waiting for. */
const QUIET = 5_000;
const AT_LIMIT: readonly Obstacle[] = [
  "pace",
  "throttled",
  "requestsPerSecond",
  "requestsPerMinute",
  "tokensPerMinute",
];

/** Counts what passes on its way to the sink, and reports it to `onProgress`. */
export class Reporter<Item> extends Relay<Item> {
  private readonly batch: BatchPort<Item>;
  private readonly observer: (progress: Progress) => unknown;
  private readonly counts = {
    done: 0,
    restored: 0,
    failed: 0,
    skipped: 0,
    retries: 0,
    throttled: 0,
  };
  /** How many calls had ended, and when, from the start of the rate's span. */
  private readonly samples: { at: number; ended: number }[] = [];
  private readonly failures = new Failures();
  /** How long the calls at work when an item last ended should take to end, at the rate then. */
  private turnoverMs = 0;
  private state: Progress["state"] = "running";
  private startedAt = 0;
  private reportedAt = 0;
  private timer: ReturnType<typeof setTimeout> | undefined = undefined;

  constructor(batch: BatchPort<Item>, observer: (progress: Progress) => unknown, sink: Sink<Item>) {
    super(sink);
    this.batch = batch;
    this.observer = observer;
    // By event, because the requests and tasks that a worker submits inherit its listeners.
    // The listener outlives the batch in those, so it keeps only the counts.
    const { counts } = this;
    const count: Listener = ({ type, attempt }) => {
      if (type === "throttled") counts.throttled++;
      else if (type === "attempt" && attempt > 1) counts.retries++;
    };
    batch.terms.listeners = [
      ...batch.terms.listeners,
      Object.assign(count, { skipsRoutine: true }),
    ];
  }

  override onStart(): void {
    super.onStart();
    this.startedAt = this.batch.runtime.clock.read();
    this.report();
  }

  override put(ended: Ended<Item>): void {
    this.counts[isDone(ended) ? "done" : ended.isSkipped ? "skipped" : "failed"]++;
    if (ended.isRestored) this.counts.restored++;
    if (!isDone(ended)) this.failures.add(ended);
    super.put(ended);
    // Workers that never wait for I/O leave the timer no turn.
    if (this.batch.runtime.clock.now - this.reportedAt >= INTERVAL) this.report();
  }

  override onStop(stop: Stop): void {
    const isNews = this.state === "running";
    this.state = "stopping";
    super.onStop(stop);
    if (isNews && this.state === "stopping") this.report();
  }

  override end(cut: Stop | undefined): void {
    this.state = "ended";
    this.report();
    super.end(cut);
  }

  private report(): void {
    this.timer = void clearTimeout(this.timer);
    this.reportedAt = this.batch.runtime.clock.read();
    if (this.state !== "ended") {
      this.timer = setTimeout(() => this.report(), INTERVAL);
      // Reporting is no reason for a process to stay alive.
      this.timer.unref?.();
    }
    notify(this.observer, this.measure(this.reportedAt));
  }

  private measure(now: number): Progress {
    const { batch, counts, state } = this;
    const { total, pulled, running } = batch.census();
    const { concurrency, limitedBy, limitedUntil } = batch.runtime.stats(batch.terms.scope);
    const isOver = state === "ended";
    const left = (total ?? pulled) - counts.done - counts.failed - counts.skipped;
    const elapsedMs = now - this.startedAt;
    const ended = counts.done - counts.restored + counts.failed;
    const rate = isOver ? perSecond(ended, elapsedMs) : this.recentRate(now, ended);
    const quietMs = isOver ? 0 : now - this.samples.at(-1)!.at;
    if (quietMs === 0 && rate > 0) this.turnoverMs = (running / rate) * 1_000;
    const isQuiet = quietMs >= QUIET;
    // A wait for a limit is part of the rate. Anything else that outlasts the usual call is not.
    const isAtLimit = limitedUntil !== undefined && AT_LIMIT.includes(limitedBy!);
    const isStuck = isQuiet && !isAtLimit && quietMs > 2 * this.turnoverMs;
    const canTell = total !== undefined && rate > 0 && state === "running" && !isStuck;
    const heldMs = isAtLimit ? limitedUntil - Date.now() : 0;
    return {
      state,
      total,
      ...counts,
      // A mapLimit that has failed does not go through the items that are left.
      skipped: counts.skipped + (isOver ? left : 0),
      running,
      waiting: isOver ? 0 : left - running,
      rate,
      concurrency,
      elapsedMs,
      etaMs: isOver ? 0 : canTell ? Math.max(heldMs, (left / rate) * 1_000) : undefined,
      limitedBy: isOver ? undefined : limitedBy,
      limitedUntil: isOver ? undefined : limitedUntil,
      ...(batch.terms.till && { spent: batch.terms.till.spent }),
      ...(isQuiet && { oldest: this.oldest(), trouble: batch.runtime.troubles?.reason() }),
      ...(isOver && { report: batch.runtime.report(), failures: this.failures.list() }),
    };
  }

  /** A call that waits for one inside it says less than that one does. */
  private oldest(): RunningCall | undefined {
    const calls = this.batch.runtime.running(this.batch.terms.batch);
    const innermost = calls.filter(({ waitingFor }) => !["request", "task"].includes(waitingFor));
    return innermost[0] ?? calls[0];
  }

  private recentRate(at: number, ended: number): number {
    const { samples } = this;
    if (samples.at(-1)?.ended !== ended) samples.push({ at, ended });
    while (
      samples[1] &&
      at - samples[1].at >= RATE_SPAN &&
      ended - samples[1].ended >= RATE_ITEMS
    ) {
      samples.shift();
    }
    return perSecond(ended - samples[0]!.ended, at - samples[0]!.at);
  }
}

function perSecond(items: number, ms: number): number {
  return ms > 0 ? (items / ms) * 1_000 : 0;
}
