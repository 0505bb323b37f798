// A call's options, from the limiter's defaults down to its own.

import type { Listener } from "../api/events.ts";
import type { Call, CallOptions } from "../api/types.ts";
import type { Order } from "../generated/wire.ts";
import { currentSettings, isBegun } from "./ambient.ts";
import { callOf, runningId } from "./attempt.ts";
import { enclosing } from "./lineage.ts";
import type { Ancestor, Runtime, Terms } from "./ports.ts";

const TEN_MINUTES = 600_000;
const FEW_LISTENERS = 8;

const BUILT_IN: Terms = {
  timeout: TEN_MINUTES,
  isTimeoutOwn: false,
  totalTimeout: Infinity,
  idleTimeout: undefined,
  maxAttempts: 0,
  idempotent: undefined,
  isIdempotentOwn: false,
  verdict: undefined,
  scope: undefined,
  cost: undefined,
  priority: 0,
  tenant: undefined,
  affinity: undefined,
  signals: [],
  listeners: [],
  parent: undefined,
  batch: undefined,
  till: undefined,
  drains: false,
  keepsRecords: false,
  request: undefined,
  ambient: undefined,
};

export function defaultTerms(options: CallOptions): Terms {
  const terms = override(BUILT_IN, options);
  terms.isTimeoutOwn = terms.isIdempotentOwn = false;
  return terms;
}

/** New terms: `base`, with what `options` sets. */
export function override(base: Terms, options: CallOptions = {}): Terms {
  return {
    timeout: options.timeout ?? base.timeout,
    isTimeoutOwn: base.isTimeoutOwn || options.timeout !== undefined,
    totalTimeout: options.totalTimeout ?? base.totalTimeout,
    idleTimeout: options.idleTimeout ?? base.idleTimeout,
    maxAttempts: options.maxAttempts ?? base.maxAttempts,
    idempotent: options.idempotent ?? base.idempotent,
    isIdempotentOwn: base.isIdempotentOwn || options.idempotent !== undefined,
    verdict: options.verdict ?? base.verdict,
    scope: options.scope ?? base.scope,
    cost: options.cost ?? base.cost,
    priority: options.priority ?? base.priority,
    tenant: options.tenant ?? base.tenant,
    affinity: options.affinity ?? base.affinity,
    signals: including(base.signals, options.signal),
    listeners: including(base.listeners, options.onEvent),
    parent: base.parent,
    batch: base.batch,
    till: base.till,
    drains: base.drains,
    keepsRecords: base.keepsRecords,
    request: base.request,
    ambient: base.ambient,
  };
}

/** A task takes its scope and its place in line from its parent, but not the claim of being idempotent. */
export function taskTerms(runtime: Runtime, ancestor: Ancestor | undefined, through?: Call): Terms {
  const parent = enclosing(runtime, ancestor, "task") ?? through;
  const defaults = underAmbient(runtime, runtime.defaults);
  if (!parent) return defaults;
  const { scope, priority, tenant, affinity, ambient } = callOf(parent).terms;
  const listeners = listenersUnder(runtime, callOf(parent).terms);
  const signals = including(defaults.signals, through?.signal);
  const terms = {
    ...defaults,
    scope,
    priority,
    tenant,
    affinity,
    listeners,
    ambient,
    signals,
    parent,
  };
  return underAmbient(runtime, terms);
}

/**
 * A loop that submits each round from inside the last would gather every round's listener. Past a
 * few, those that came down from a call that has ended are left behind.
 */
function listenersUnder(
  runtime: Runtime,
  { listeners, parent, ambient }: Terms,
): Terms["listeners"] {
  if (listeners.length <= FEW_LISTENERS || !parent || !callOf(parent).isConcluded) return listeners;
  const above = enclosing(runtime, parent);
  const live = (above ? callOf(above).terms : runtime.defaults).listeners;
  const isLive = (it: Listener) => live.includes(it) || ambient?.some(({ value }) => value === it);
  return listeners.filter((it) => !callOf(parent).terms.listeners.includes(it) || isLive(it));
}

/** A request is its task's own work, so it is made on the same terms. */
export function requestTerms(
  runtime: Runtime,
  ancestor: Ancestor | undefined,
  through?: Call,
): Terms {
  const parent = enclosing(runtime, ancestor) ?? through;
  const defaults = underAmbient(runtime, runtime.defaults);
  if (!parent) return defaults;
  const task = enclosing(runtime, ancestor, "task") ?? through;
  const { totalTimeout, cost, batch } = defaults;
  const signals = including(defaults.signals, through?.signal);
  const base = task ? callOf(task).terms : defaults;
  return underAmbient(runtime, { ...base, totalTimeout, cost, signals, batch, parent });
}

/** `base`, with the options of each `with` that has been entered since it was made. */
function underAmbient(runtime: Runtime, base: Terms): Terms {
  const ambient = currentSettings();
  if (!ambient || ambient === base.ambient) return base;
  const entered = ambient
    .filter((it) => it.block.runtime === runtime && !base.ambient?.includes(it))
    .map(({ name, value }): CallOptions => ({ [name]: value }));
  // They cover work that their author may not know of, so they are as mild as a limiter's.
  const { isTimeoutOwn, isIdempotentOwn } = base;
  return { ...entered.reduce(override, base), isTimeoutOwn, isIdempotentOwn, ambient };
}

export function orderOf(runtime: Runtime, terms: Terms, guest: string | undefined): Order {
  const { request, cost } = terms;
  return {
    request,
    scope: guest ?? terms.scope ?? "",
    host: guest ? terms.scope! : "",
    isPooled: request ? !!request.isPooled : !!runtime.pool && terms.scope === undefined,
    affinity: terms.affinity ?? "",
    tenant: terms.tenant ?? "",
    priority: terms.priority,
    cost:
      request && cost === undefined
        ? { type: "request", estimate: request.estimate }
        : { type: "stated", tokens: cost ?? 0 },
    batch: terms.batch,
    parent: terms.parent && runningId(terms.parent),
    timeout: terms.timeout,
    isTimeoutOwn: terms.isTimeoutOwn,
    totalTimeout: terms.totalTimeout,
    idleTimeout: terms.idleTimeout ?? terms.timeout,
    maxAttempts: terms.maxAttempts || undefined,
    idempotent: terms.idempotent,
    isIdempotentOwn: terms.isIdempotentOwn,
    drains: terms.drains,
    isBegun: isBegun(runtime, terms.ambient),
  };
}

function including<Value>(values: readonly Value[], value: Value | undefined): readonly Value[] {
  return value === undefined || values.includes(value) ? values : [...values, value];
}
