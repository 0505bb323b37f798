// Checks a batch's arguments, and works out which limiter it runs on and on what terms.

import { Attempt, callOf } from "../driver/attempt.ts";
import { Driver } from "../driver/driver.ts";
import { type Terms, override, termsFor } from "../driver/terms.ts";
import { checked, driverOf } from "../limiter.ts";
import { CALL_RULES, POSITIVE_INTEGER, badValue, checkOptions, isObject } from "../options.ts";
import type { BatchOptions, CallOptions, Limit, LimiterOptions, PerItemOption } from "../types.ts";

const PER_ITEM: readonly PerItemOption[] = ["scope", "cost", "priority", "tenant"];

export interface Plan<Item> {
  driver: Driver;
  /** The batch's own, which it may change. */
  terms: Terms;
  /** The options that are functions of the item, if there are any. */
  perItem: ((item: Item, index: number) => CallOptions) | undefined;
}

export function plan<Item>(limit: Limit, options: BatchOptions<Item>): Plan<Item> {
  const through = limit instanceof Attempt ? limit : undefined;
  const driver = through ? callOf(through).driver : driverFor(limit);
  const names = PER_ITEM.filter((name) => typeof options[name] === "function");
  const base = termsFor(driver, undefined, through);
  if (names.length === 0) {
    return { driver, terms: override(base, options as CallOptions), perItem: undefined };
  }
  const common = { ...options, ...Object.fromEntries(names.map((name) => [name, undefined])) };
  const perItem = (item: Item, index: number): CallOptions => {
    const own: Record<string, unknown> = {};
    for (const name of names) own[name] = (options[name] as (i: Item, n: number) => unknown)(item, index);
    checkOptions(own, CALL_RULES);
    return own;
  };
  return { driver, terms: override(base, common as CallOptions), perItem };
}

function driverFor(limit: Limit): Driver {
  if (isObject(limit)) return driverOf(limit) ?? new Driver(checked(limit as LimiterOptions), false);
  const [, isCap] = POSITIVE_INTEGER;
  if (isCap(limit)) return new Driver({ concurrency: limit }, false);
  throw badValue("limit", "a positive integer, limiter options, a limiter or a call", limit);
}
