import { BATCH_RULES, checkOptions } from "../options.ts";
import type { BatchOptions, Items, Limit, Outcome, Worker } from "../types.ts";
import { Batch } from "./batch.ts";
import { cutShortError, type Ended, isGraceful, outcomeOf, type Sink, type Stop } from "./sink.ts";

/**
 * `Promise.all` with a cap: the workers' values, in input order. At the first failure it rejects
 * with that error, starts nothing new, and lets running calls finish.
 */
export function mapLimit<Item, Result>(
  items: Items<Item>,
  limit: Limit,
  worker: Worker<Item, Result>,
  options: BatchOptions<Item> = {},
): Promise<Result[]> {
  return new Promise((resolve, reject) => {
    checkOptions(options, BATCH_RULES);
    const isStoppable = options.stopSignal !== undefined || options.checkpoint !== undefined;
    const sink = new Values<Item, Result>(resolve, reject, isStoppable);
    sink.batch = new Batch(items, limit, worker, options, sink);
    sink.values.length = sink.batch.source.size ?? 0;
    sink.batch.start();
  });
}

/** `Promise.allSettled` with a cap: an outcome for each item, in input order. */
export function mapSettled<Item, Result>(
  items: Items<Item>,
  limit: Limit,
  worker: Worker<Item, Result>,
  options: BatchOptions<Item> = {},
): Promise<Outcome<Item, Result>[]> {
  return new Promise((resolve, reject) => {
    checkOptions(options, BATCH_RULES);
    const outcomes: Outcome<Item, Result>[] = [];
    const batch = new Batch(items, limit, worker, options, {
      hasRoom: true,
      isJammed: false,
      put: (ended) => void (outcomes[ended.index] = outcomeOf(ended)),
      end: (cut) => (cut ? reject(cutShortError(cut, outcomes)) : resolve(outcomes)),
    });
    outcomes.length = batch.source.size ?? 0;
    batch.start();
  });
}

class Values<Item, Result> implements Sink<Item> {
  readonly hasRoom = true;
  readonly isJammed = false;
  readonly values: Result[] = [];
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
    else this.fail(this.stop && ended.records().length === 0 ? this.stop.cause : ended.result);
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
    if (this.batch!.recorder) this.failure ??= { cause };
    else this.reject(cause);
    this.batch!.abandon(cause);
  }
}
