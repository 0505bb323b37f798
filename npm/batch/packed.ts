import { check, checkOptions, FUNCTION, POSITIVE_INTEGER, RATE } from "../api/options.ts";
import type { PoolMember } from "../api/pool.ts";
import type { ItemCall, PackOptions, PackWorker, Worker } from "../api/types.ts";

export interface Packing<Item> {
  worker: PackWorker<Item, unknown>;
  size: number;
  maxCost: number;
}

/** Leaves out errors, but not data that merely has a name and a message. */
type Served<Result> = Result extends Error
  ? "stack" extends keyof Result
    ? never
    : Result
  : Result;

const packings = new WeakMap<object, Packing<unknown>>();

/**
 * Makes a worker that takes many items in one call, and gives a result or an `Error` for each, in
 * order. The cap, pace and retries apply to packs; outcomes, keys and checkpoints stay per item.
 */
export function packed<
  Item,
  Result,
  Member extends PoolMember | undefined = PoolMember | undefined,
>(
  worker: PackWorker<Item, Result, Member>,
  options: PackOptions,
): Worker<Item, Served<Result>, Member> {
  check("worker", worker, FUNCTION);
  checkOptions(options, { size: POSITIVE_INTEGER, maxCost: RATE });
  check("size", options?.size, POSITIVE_INTEGER);
  // A batch never calls this. Other code that does has a pack of one.
  const alone = async (item: Item, index: number, call: ItemCall<Item, Member>) => {
    const results = await worker([item], call);
    const error = misfit(results, 1, index) ?? results[0];
    if (isError(error)) throw error;
    return results[0] as Served<Result>;
  };
  const { size, maxCost = Infinity } = options;
  packings.set(alone, { worker: worker as PackWorker<unknown, unknown>, size, maxCost });
  return alone;
}

export function packingOf<Item>(worker: Worker<Item, unknown>): Packing<Item> | undefined {
  return packings.get(worker) as Packing<Item> | undefined;
}

/** The error for results that cannot be matched with the `size` items from `index` on. */
export function misfit(results: unknown, size: number, index: number): TypeError | undefined {
  if (Array.isArray(results) && results.length === size) return undefined;
  const given = Array.isArray(results) ? `an array of length ${results.length}` : "no array";
  const pack = `the pack of ${size} that starts at item ${index}`;
  return new TypeError(
    `a packed worker must return one result for each item; for ${pack} it returned ${given}`,
  );
}

/** By tag too, as a test runner's sandbox has its own classes. */
export function isError(value: unknown): value is Error {
  if (typeof value !== "object" || Array.isArray(value)) return false;
  return value instanceof Error || Object.prototype.toString.call(value) === "[object Error]";
}
