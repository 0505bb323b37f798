import { Driver } from "./driver/driver.ts";
import { statsOf } from "./driver/queries.ts";
import { limitedFetch } from "./fetch/request.ts";
import { LIMITER_RULES, POSITIVE_INTEGER, STRING, check, checkOptions } from "./options.ts";
import { run } from "./run.ts";
import type { Limiter, LimiterOptions } from "./types.ts";

/** By `run`, so that a copy such as `{ ...limiter }` is still the limiter. */
const drivers = new WeakMap<object, Driver>();

/** One limiter for each API key, shared by every batch and every SDK that uses it. */
export function createLimiter(options: LimiterOptions): Limiter {
  const driver = new Driver(checked(options), true);
  const limiter: Limiter = {
    run: (task, callOptions) => run(driver, task, callOptions),
    fetch: (input, init) => limitedFetch(driver, input, init),
    stats(scope) {
      if (scope !== undefined) check("scope", scope, STRING);
      return statsOf(driver, scope);
    },
    configure(changes) {
      checkOptions(changes, LIMITER_RULES);
      driver.configure(checked({ ...driver.options, ...changes }));
    },
    pause: () => driver.setPaused(true),
    resume: () => driver.setPaused(false),
  };
  drivers.set(limiter.run, driver);
  return limiter;
}

export function driverOf(limit: object): Driver | undefined {
  return drivers.get((limit as Limiter).run);
}

/** A copy, so that later changes to the caller's object have no effect. */
export function checked(options: LimiterOptions): LimiterOptions {
  checkOptions(options, LIMITER_RULES);
  check("concurrency", options?.concurrency, POSITIVE_INTEGER);
  return { ...options };
}
