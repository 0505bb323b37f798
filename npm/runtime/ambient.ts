// `limiter.with`: call options that follow the async context.

import { CALL_RULES, check, checkOptions, copyOptions, FUNCTION } from "../api/options.ts";
import type { CallOptions } from "../api/types.ts";
import { newStorage, type Storage } from "./context.ts";
import type { Ambient, Runtime } from "./ports.ts";

/** Made at first use, as on some runtimes every promise pays for each storage. */
let storage: Storage<Ambient> | undefined;

export function withOptions<Result>(
  runtime: Runtime,
  options: CallOptions,
  action: () => Result,
): Result {
  checkOptions(options, CALL_RULES);
  check("fn", action, FUNCTION);
  storage ??= newStorage();
  if (!storage) {
    throw new TypeError(
      "limiter.with needs AsyncLocalStorage: on Workers set nodejs_compat, and elsewhere give the options to each call",
    );
  }
  const own = copyOptions(options ?? {}, CALL_RULES);
  return storage.run({ runtime, options: own, outer: currentAmbient() }, () => action(), undefined);
}

/** The innermost `with`, on whatever limiter. */
export function currentAmbient(): Ambient | undefined {
  return storage?.getStore();
}
