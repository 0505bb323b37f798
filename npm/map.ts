// The three ways to run a batch.

import { BATCH_RULES, checkOptions, STREAM_RULES } from "./api/options.ts";
import type { Outcome } from "./api/outcome.ts";
import type { PoolMember } from "./api/pool.ts";
import type { BatchOptions, Items, Limit, StreamOptions, Worker } from "./api/types.ts";
import { collectOutcomes, collectValues } from "./batch/collect.ts";
import type { Job } from "./batch/plan.ts";
import { Stream } from "./batch/stream.ts";
import { targetOf } from "./limiter.ts";

/**
 * `Promise.all` with a cap: the workers' values, in input order. At the first failure it rejects
 * with that error, starts nothing new, and lets running calls finish.
 */
export function mapLimit<Item, Result, Member extends PoolMember | undefined = undefined>(
  items: Items<Item>,
  limit: Limit<Member>,
  worker: Worker<Item, Result, Member>,
  options: BatchOptions<Item> = {},
): Promise<Result[]> {
  return new Promise((resolve, reject) => {
    checkOptions(options, BATCH_RULES);
    collectValues(jobOf(items, limit, worker, options), resolve, reject);
  });
}

/** `Promise.allSettled` with a cap: an outcome for each item, in input order. */
export function mapSettled<Item, Result, Member extends PoolMember | undefined = undefined>(
  items: Items<Item>,
  limit: Limit<Member>,
  worker: Worker<Item, Result, Member>,
  options: BatchOptions<Item> = {},
): Promise<Outcome<Item, Result>[]> {
  return new Promise((resolve, reject) => {
    checkOptions(options, BATCH_RULES);
    collectOutcomes(jobOf(items, limit, worker, options), resolve, reject);
  });
}

/**
 * Outcomes as they finish, or in input order with `ordered`. It starts when it is first read, pulls
 * no faster than it is read, and closes its source when the reader leaves.
 */
export function mapStream<Item, Result, Member extends PoolMember | undefined = undefined>(
  items: Items<Item>,
  limit: Limit<Member>,
  worker: Worker<Item, Result, Member>,
  options: StreamOptions<Item> = {},
): AsyncIterableIterator<Outcome<Item, Result>> {
  checkOptions(options, STREAM_RULES);
  const stream = new Stream<Item, Result>(jobOf(items, limit, worker, options), options);
  return {
    next: () => stream.next(),
    return: () => stream.leave(),
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

function jobOf<Item, Member extends PoolMember | undefined>(
  items: Items<Item>,
  limit: Limit<Member>,
  worker: Worker<Item, unknown, Member>,
  options: BatchOptions<Item>,
): Job<Item> {
  return { items, target: targetOf(limit), worker: worker as Worker<Item, unknown>, options };
}
