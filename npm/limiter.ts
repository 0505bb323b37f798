// Puts the parts together: a driver, its two lanes, and the batches that run on it.

import {
  badValue,
  CLOSE_RULES,
  check,
  checkedBudget,
  checkOptions,
  copyOptions,
  isObject,
  LIMITER_RULES,
  POSITIVE_INTEGER,
  STRING,
} from "./api/options.ts";
import type { PoolMember } from "./api/pool.ts";
import type { Limit, Limiter, LimiterOptions } from "./api/types.ts";
import type { Target } from "./batch/plan.ts";
import { limitedFetch } from "./fetch/index.ts";
import { install } from "./fetch/install.ts";
import { withOptions } from "./runtime/ambient.ts";
import { Attempt, callOf } from "./runtime/attempt.ts";
import { Driver } from "./runtime/driver.ts";
import { noteLimiter } from "./runtime/lineage.ts";
import { run } from "./runtime/run.ts";
import { step } from "./runtime/step.ts";

/** By `run`, so that a copy such as `{ ...limiter }` is still the limiter. */
const drivers = new WeakMap<object, Driver>();

/** One limiter for each API key, shared by every batch and every SDK that uses it. */
export function createLimiter<Member extends PoolMember | undefined = undefined>(
  options: LimiterOptions<Member>,
): Limiter<Member> {
  const driver = newDriver(checked(options), true);
  noteLimiter();
  const limiter: Limiter = {
    run: (task, callOptions) => run(driver, task, callOptions),
    fetch: (input, init) => limitedFetch(driver, [input, init]),
    install: (installOptions) => install(driver, installOptions),
    with: (callOptions, action) => withOptions(driver, callOptions, action),
    stats(scope) {
      if (scope !== undefined) check("scope", scope, STRING);
      return driver.stats(scope);
    },
    running: () => driver.running(),
    report: () => driver.report(),
    configure(changes) {
      checkOptions(changes, LIMITER_RULES);
      const options = { ...driver.options, ...copyOptions(changes ?? {}, LIMITER_RULES) };
      if (options.store !== driver.options.store) {
        throw new TypeError("store cannot be changed; make another limiter");
      }
      driver.configure(checked(options));
    },
    pause: () => driver.setPaused(true),
    resume: () => driver.setPaused(false),
    async close(closeOptions) {
      checkOptions(closeOptions, CLOSE_RULES);
      return driver.close(closeOptions?.timeout ?? Infinity);
    },
    // Where the runtime has no such symbol, compilers look for the registered one.
    [(Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose")) as typeof Symbol.asyncDispose]:
      () => driver.close(Infinity),
  };
  drivers.set(limiter.run, driver);
  return limiter as Limiter<Member>;
}

/** @internal The limiter that a batch's `limit` stands for, which may be a new one for it alone. */
export function targetOf(limit: Limit): Target {
  const [, isCap] = POSITIVE_INTEGER;
  if (isCap(limit)) return { runtime: newDriver({ concurrency: limit as number }, false) };
  if (limit instanceof Attempt) return { runtime: callOf(limit).runtime, through: limit };
  if (!isObject(limit)) {
    throw badValue("limit", "a positive integer, limiter options, a limiter or a call", limit);
  }
  const shared = drivers.get((limit as Limiter).run);
  return { runtime: shared ?? newDriver(checked(limit as LimiterOptions), false) };
}

function newDriver(options: LimiterOptions, isShared: boolean): Driver {
  return new Driver(options, isShared, {
    run,
    step,
    fetch: limitedFetch,
    earlierFetch: globalThis.fetch,
  });
}

/** A copy, so that later changes to the caller's object have no effect. */
function checked(options: LimiterOptions): LimiterOptions {
  checkOptions(options, LIMITER_RULES);
  const copy = copyOptions(options ?? {}, LIMITER_RULES);
  checkOptions(copy, LIMITER_RULES);
  check("concurrency", copy.concurrency, POSITIVE_INTEGER);
  if (copy.pool) copy.pool = [...copy.pool];
  if (copy.budget) copy.budget = checkedBudget(copy.budget);
  return copy;
}
