import type { Listener } from "../events.ts";
import type { CallOptions } from "../types.ts";
import { type Attempt, callOf } from "./attempt.ts";
import type { Call } from "./call.ts";
import type { Driver } from "./driver.ts";
import { running } from "./host.ts";

/** A call's options with every default filled in. Calls that are alike share one. */
export interface Terms {
  timeout: number;
  totalTimeout: number;
  idleTimeout: number | undefined;
  maxAttempts: number;
  idempotent: boolean | undefined;
  verdict: CallOptions["verdict"];
  scope: string | undefined;
  cost: number | undefined;
  priority: number;
  tenant: string | undefined;
  /** Those of the limiter, the batch and the call all count. */
  signals: readonly AbortSignal[];
  listeners: readonly Listener[];
  parent: Parent | undefined;
  /** NaN outside a batch. */
  batch: number;
  /** The slot is kept after the outcome, until `release`. */
  lingers: boolean;
  /** Someone will read how long its attempts took. */
  keepsRecords: boolean;
  request: RequestFacts | undefined;
}

/** The attempt that submitted a call to its own limiter. */
export class Parent {
  readonly call: Call;
  readonly attempt: Attempt;

  constructor(attempt: Attempt) {
    this.call = callOf(attempt);
    this.attempt = attempt;
  }

  /** NaN once the attempt is over. */
  get runningId(): number {
    return this.call.isRunning(this.attempt) ? this.call.id : NaN;
  }
}

export interface RequestFacts {
  method: string;
  hasKey: boolean;
  isOneShot: boolean;
  /** The body's size and the output limit that it asks for, to estimate its tokens from. */
  bytes: number;
  maxOutput: number;
}

const TEN_MINUTES = 600_000;

const BUILT_IN: Terms = {
  timeout: TEN_MINUTES,
  totalTimeout: Infinity,
  idleTimeout: undefined,
  maxAttempts: 3,
  idempotent: undefined,
  verdict: undefined,
  scope: undefined,
  cost: undefined,
  priority: 0,
  tenant: undefined,
  signals: [],
  listeners: [],
  parent: undefined,
  batch: NaN,
  lingers: false,
  keepsRecords: false,
  request: undefined,
};

export function defaultTerms(options: CallOptions): Terms {
  return override(BUILT_IN, options);
}

/** New terms: `base`, with what `options` sets. */
export function override(base: Terms, options: CallOptions = {}): Terms {
  return {
    timeout: options.timeout ?? base.timeout,
    totalTimeout: options.totalTimeout ?? base.totalTimeout,
    idleTimeout: options.idleTimeout ?? base.idleTimeout,
    maxAttempts: options.maxAttempts ?? base.maxAttempts,
    idempotent: options.idempotent ?? base.idempotent,
    verdict: options.verdict ?? base.verdict,
    scope: options.scope ?? base.scope,
    cost: options.cost ?? base.cost,
    priority: options.priority ?? base.priority,
    tenant: options.tenant ?? base.tenant,
    signals: including(base.signals, options.signal),
    listeners: including(base.listeners, options.onEvent),
    parent: base.parent,
    batch: base.batch,
    lingers: base.lingers,
    keepsRecords: base.keepsRecords,
    request: base.request,
  };
}

/** For a task. It takes its scope and its place in line from its parent, but not the claim of being idempotent. */
export function termsFor(driver: Driver, options?: CallOptions, through?: Attempt): Terms {
  const parent = parentOf(driver, through);
  if (!parent) return options ? override(driver.defaults, options) : driver.defaults;
  const { scope, priority, tenant, listeners } = parent.call.terms;
  const base = { ...driver.defaults, scope, priority, tenant, listeners, parent };
  return override(bound(base, through), options);
}

/** The defaults of a request. It is its parent's own work, so it is made on the same terms. */
export function requestTerms(driver: Driver, through?: Attempt): Terms {
  const parent = parentOf(driver, through);
  if (!parent) return driver.defaults;
  const { totalTimeout, cost, signals, batch } = driver.defaults;
  return bound({ ...parent.call.terms, totalTimeout, cost, signals, batch, parent }, through);
}

/** The innermost attempt is the one that waits, even if it used the `call` of one further out. */
export function parentOf(driver: Driver, through?: Attempt): Parent | undefined {
  if (!driver.isShared && !through) return undefined;
  for (let attempt = running?.getStore(); attempt; attempt = callOf(attempt).someDetails?.outer) {
    const call = callOf(attempt);
    if (call.driver === driver && call.isRunning(attempt)) return new Parent(attempt);
  }
  return through && new Parent(through);
}

function bound(terms: Terms, through: Attempt | undefined): Terms {
  terms.signals = including(terms.signals, through?.signal);
  return terms;
}

function including<Value>(values: readonly Value[], value: Value | undefined): readonly Value[] {
  return value === undefined || values.includes(value) ? values : [...values, value];
}
