import { Driver } from "./driver/driver.ts";
import { statsOf } from "./driver/stats.ts";
import { limitedFetch } from "./fetch/request.ts";
import {
  badValue,
  check,
  checkOptions,
  copyOptions,
  isObject,
  LIMITER_RULES,
  POSITIVE_INTEGER,
  STRING,
} from "./options.ts";
import { run } from "./run.ts";
import type { Limiter, LimiterOptions } from "./types.ts";

const LANES = { run, fetch: limitedFetch };

/** By `run`, so that a copy such as `{ ...limiter }` is still the limiter. */
const drivers = new WeakMap<object, Driver>();

/** One limiter for each API key, shared by every batch and every SDK that uses it. */
export function createLimiter(options: LimiterOptions): Limiter {
  const driver = new Driver(checked(options), true, LANES);
  const limiter: Limiter = {
    run: (task, callOptions) => run(driver, task, callOptions),
    fetch: (input, init) => limitedFetch(driver, input, init),
    stats(scope) {
      if (scope !== undefined) check("scope", scope, STRING);
      return statsOf(driver, scope);
    },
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
  };
  drivers.set(limiter.run, driver);
  return limiter;
}

/** @internal The driver of the limiter that `limit` is, or a new one for a single batch. */
export function driverFor(limit: number | LimiterOptions | Limiter): Driver {
  const [, isCap] = POSITIVE_INTEGER;
  if (isCap(limit)) return new Driver({ concurrency: limit as number }, false, LANES);
  if (!isObject(limit)) {
    throw badValue("limit", "a positive integer, limiter options, a limiter or a call", limit);
  }
  const shared = drivers.get((limit as Limiter).run);
  return shared ?? new Driver(checked(limit as LimiterOptions), false, LANES);
}

/** A copy, so that later changes to the caller's object have no effect. */
function checked(options: LimiterOptions): LimiterOptions {
  checkOptions(options, LIMITER_RULES);
  const copy = copyOptions(options ?? {}, LIMITER_RULES);
  checkOptions(copy, LIMITER_RULES);
  check("concurrency", copy.concurrency, POSITIVE_INTEGER);
  return copy;
}
