// Checks a batch's arguments, and works out which limiter it runs on and on what terms.

import { Attempt, callOf } from "../driver/attempt.ts";
import type { Driver } from "../driver/driver.ts";
import { override, type Terms, termsFor } from "../driver/terms.ts";
import { driverFor } from "../limiter.ts";
import { CALL_RULES, checkOptions, copyOptions } from "../options.ts";
import type { BatchOptions, Call, CallOptions, Limit, PerItemOption } from "../types.ts";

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
  const driver = through ? callOf(through).driver : driverFor(limit as Exclude<Limit, Call>);
  const names = PER_ITEM.filter((name) => typeof options[name] === "function");
  const base = termsFor(driver, undefined, through);
  if (names.length === 0) {
    return { driver, terms: override(base, options as CallOptions), perItem: undefined };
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
  return { driver, terms: override(base, common as CallOptions), perItem };
}
