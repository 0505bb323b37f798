// The sinks that keep every result until the batch ends.

import type { Outcome } from "../api/outcome.ts";
import { Batch } from "./batch.ts";
import type { Job } from "./plan.ts";
import { cutShortError, type Ended, isGraceful, outcomeOf, type Sink, type Stop } from "./sink.ts";

type Reject = (error: unknown) => void;

export function collectValues<Item, Result>(
  job: Job<Item>,
  resolve: (values: Result[]) => void,
  reject: Reject,
): void {
  const isStoppable = job.options.stopSignal !== undefined || job.options.checkpoint !== undefined;
  const sink = new Values<Item, Result>(resolve, reject, isStoppable);
  sink.batch = new Batch(job, sink);
  sink.values = new Array(sink.batch.size ?? 0);
  sink.batch.start();
}

export function collectOutcomes<Item, Result>(
  job: Job<Item>,
  resolve: (outcomes: Outcome<Item, Result>[]) => void,
  reject: Reject,
): void {
  const outcomes: Outcome<Item, Result>[] = [];
  const batch = new Batch(job, {
    hasRoom: true,
    isJammed: false,
    put: (ended) => void (outcomes[ended.index] = outcomeOf(ended)),
    end: (cut) => (cut ? reject(cutShortError(cut, outcomes)) : resolve(outcomes)),
  });
  outcomes.length = batch.size ?? 0;
  batch.start();
}

class Values<Item, Result> implements Sink<Item> {
  readonly hasRoom = true;
  readonly isJammed = false;
  values: Result[] = [];
  batch: Batch<Item> | undefined = undefined;
  private readonly resolve: (values: Result[]) => void;
  private readonly reject: (error: unknown) => void;
  /** Kept when there can be a graceful stop, so that it can hand over what finished. */
  private readonly outcomes: Outcome[] | undefined;
  private stop: Stop | undefined = undefined;
  private failure: { cause: unknown } | undefined = undefined;
  private isIncomplete = false;

  constructor(
    resolve: (values: Result[]) => void,
    reject: (error: unknown) => void,
    isStoppable: boolean,
  ) {
    this.resolve = resolve;
    this.reject = reject;
    this.outcomes = isStoppable ? [] : undefined;
  }

  get ignoresRecords(): boolean {
    return !this.outcomes;
  }

  put(ended: Ended<Item>): void {
    if (this.outcomes) this.outcomes[ended.index] = outcomeOf(ended);
    if (!ended.rejected) this.values[ended.index] = ended.result as Result;
    else if (isGraceful(this.stop)) this.isIncomplete = true;
    else this.fail(ended.isSkipped ? (ended.result as Error).cause : ended.result);
  }

  onStop(stop: Stop): void {
    this.stop ??= stop;
    // A stop for the provider's sake fails the batch only if it costs an item.
    if (!isGraceful(stop) && stop.kind === "permanent") this.fail(stop.cause);
  }

  end(cut: Stop | undefined): void {
    if (this.failure) return this.reject(this.failure.cause);
    if (!cut && !this.isIncomplete) return this.resolve(this.values);
    const stop = cut ?? this.stop!;
    this.reject(isGraceful(stop) ? cutShortError(stop, this.outcomes) : stop.cause);
  }

  private fail(cause: unknown): void {
    // A rejection may end the process, so a checkpoint first gets the calls that are still running.
    if (this.batch!.line.recorder) this.failure ??= { cause };
    else this.reject(cause);
    this.batch!.abandon(cause);
  }
}
