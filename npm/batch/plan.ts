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
import type { Ancestor, Block, Runtime, Terms } from "../runtime/ports.ts";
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
  /** Why it starts nothing more. */
  readonly stopped: Stop | undefined;
  /** Lets its source and its checkpoint go on using a shared limiter that has been closed since. */
  readonly begun: Block | undefined;
  fill(): void;
  /** Its source has more to give, though it may have ended. */
  onGrown(): void;
  stop(stop: Stop): void;
}

const PER_ITEM: readonly PerItemOption[] = ["scope", "cost", "priority", "tenant", "affinity"];

/** The batch's own terms, which it may change. They leave out what varies from item to item. */
export function termsOf<Item>(
  { target, options }: Job<Item>,
  ancestor: Ancestor | undefined,
): Terms {
  const names = varying(options);
  const base = taskTerms(target.runtime, ancestor, target.through);
  if (names.length === 0) return override(base, options as CallOptions);
  const unset = Object.fromEntries(names.map((name) => [name, undefined]));
  return override(base, { ...copyOptions(options, CALL_RULES), ...unset } as CallOptions);
}

export type PerItem<Item> = (item: Item, index: number) => CallOptions;

/** The options that are functions of the item, if there are any. */
export function perItemOf<Item>(options: BatchOptions<Item>): PerItem<Item> | undefined {
  const names = varying(options);
  if (names.length === 0) return undefined;
  return (item, index) => {
    const own: Record<string, unknown> = {};
    for (const name of names)
      own[name] = (options[name] as (i: Item, n: number) => unknown)(item, index);
    checkOptions(own, CALL_RULES);
    return own;
  };
}

function varying<Item>(options: BatchOptions<Item>): PerItemOption[] {
  return PER_ITEM.filter((name) => typeof options[name] === "function");
}
