// Batches: `batch.ts` pulls items from a source, submits them, and puts their ends in a sink.
// This file has what a batch is made from, and works out the terms of its calls.

import { CALL_RULES, checkOptions, copyOptions } from "../api/options.ts";
import type {
  BatchOptions,
  Call,
  CallOptions,
  Items,
  PerItemOption,
  Worker,
} from "../api/types.ts";
import type { Ancestor, Runtime, Terms } from "../runtime/ports.ts";
import { override, taskTerms } from "../runtime/terms.ts";
import type { Stop } from "./sink.ts";

export interface Target {
  runtime: Runtime;
  /** The attempt whose `call` was given as the limit. */
  through?: Call;
}

export interface Job<Item> {
  items: Items<Item>;
  target: Target;
  worker: Worker<Item, unknown>;
  options: BatchOptions<Item>;
}

/** A batch, as the parts that report on it and record it see it. */
export interface BatchPort<Item> {
  readonly runtime: Runtime;
  readonly terms: Terms;
  readonly job: string;
  readonly options: BatchOptions<Item>;
  census(): { total: number | undefined; pulled: number; running: number };
  fill(): void;
  stop(stop: Stop): void;
}

const PER_ITEM: readonly PerItemOption[] = ["scope", "cost", "priority", "tenant", "affinity"];

export interface Plan<Item> {
  /** The batch's own, which it may change. */
  terms: Terms;
  /** The options that are functions of the item, if there are any. */
  perItem: ((item: Item, index: number) => CallOptions) | undefined;
}

export function plan<Item>(
  { target, options }: Job<Item>,
  ancestor: Ancestor | undefined,
): Plan<Item> {
  const names = PER_ITEM.filter((name) => typeof options[name] === "function");
  const base = taskTerms(target.runtime, ancestor, target.through);
  if (names.length === 0) {
    return { terms: override(base, options as CallOptions), perItem: undefined };
  }
  const common = {
    ...copyOptions(options, CALL_RULES),
    ...Object.fromEntries(names.map((name) => [name, undefined])),
  };
  const perItem = (item: Item, index: number): CallOptions => {
    const own: Record<string, unknown> = {};
    for (const name of names)
      own[name] = (options[name] as (i: Item, n: number) => unknown)(item, index);
    checkOptions(own, CALL_RULES);
    return own;
  };
  return { terms: override(base, common as CallOptions), perItem };
}
