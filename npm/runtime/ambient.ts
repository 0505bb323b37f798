// `limiter.with`: call options that follow the async context.

import { CALL_RULES, check, checkOptions, copyOptions, FUNCTION } from "../api/options.ts";
import type { CallOptions } from "../api/types.ts";
import { newStorage, type Storage } from "./context.ts";
import type { Block, Runtime, Setting } from "./ports.ts";

/** An inner block adds to these, and replaces them only once their own block has been left. */
const ADDITIVE: readonly Setting["name"][] = ["signal", "onEvent", "begun"];

/** Made at first use, as on some runtimes every promise pays for each storage. */
let storage: Storage<readonly Setting[]> | undefined;

export function withOptions<Result>(
  runtime: Runtime,
  options: CallOptions,
  action: () => Result,
): Result {
  checkOptions(options, CALL_RULES);
  check("fn", action, FUNCTION);
  if (!(storage ??= newStorage())) {
    throw new TypeError(
      "limiter.with needs AsyncLocalStorage: on Workers set nodejs_compat, and elsewhere give the options to each call",
    );
  }
  const block = { runtime, isLeft: false };
  const own = Object.entries(copyOptions(options ?? {}, CALL_RULES))
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ({ block, name: name as keyof CallOptions, value }));
  let isRunning = false;
  try {
    const result = enter(own, action);
    isRunning = result instanceof Promise && own.some(({ name }) => ADDITIVE.includes(name));
    if (!isRunning || (result as object).constructor !== Promise) return result;
    // A new promise, as a handler on the caller's own would hide a rejection that it never awaits.
    return (result as Promise<unknown>).finally(() => (block.isLeft = true)) as Result;
  } finally {
    block.isLeft = !isRunning;
  }
}

/** Until `block` is left, what `action` submits is part of work that a `close` lets finish. */
export function asBegun<Result>(block: Block | undefined, action: () => Result): Result {
  if (!block || !(storage ??= newStorage())) return action();
  return enter([{ block, name: "begun", value: block }], action);
}

export function isBegun(runtime: Runtime, settings: readonly Setting[] | undefined): boolean {
  return !!settings?.some(
    ({ block, name }) => name === "begun" && block.runtime === runtime && !block.isLeft,
  );
}

/** What the enclosing blocks have set, on whatever limiter, outermost first. */
export function currentSettings(): readonly Setting[] | undefined {
  return storage?.getStore();
}

/** Drops what `own` replaces, so that a loop that enters each round from the last holds no more. */
function enter<Result>(own: Setting[], action: () => Result): Result {
  const kept = (currentSettings() ?? []).filter((outer) => !own.some((it) => replaces(it, outer)));
  return storage!.run([...kept, ...own], () => action(), undefined);
}

function replaces({ block, name, value }: Setting, outer: Setting): boolean {
  if (block.runtime !== outer.block.runtime || name !== outer.name) return false;
  return outer.block.isLeft || value === outer.value || !ADDITIVE.includes(name);
}
