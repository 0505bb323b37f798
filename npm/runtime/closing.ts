// `limiter.close`: waits for what the core still has, aborts it at the timeout, and leaves the store.

import { errorOf } from "./failures.ts";
import { LONGEST_DELAY } from "./host.ts";
import type { Runtime, Setting } from "./ports.ts";
import type { Roster } from "./roster.ts";

/** Submits a call once it is `ready`, as if it had been now: a close waits for it, and lets it through. */
export async function submitWhen<Value, Result>(
  runtime: Runtime,
  ready: Promise<Value>,
  submit: (value: Value, begun: Setting) => Promise<Result>,
): Promise<Result> {
  const block = { runtime, isLeft: runtime.isClosed };
  if (!block.isLeft) (runtime.preparing ??= new Set()).add(block);
  try {
    return submit(await ready, { block, name: "begun", value: block });
  } finally {
    block.isLeft = true;
    // It brings a step even if nothing was submitted.
    if (runtime.preparing?.delete(block) && runtime.isClosed) runtime.events().close();
  }
}

export class Closing {
  readonly done: Promise<void>;
  private readonly runtime: Runtime;
  private readonly roster: Roster;
  private readonly timers: ReturnType<typeof setTimeout>[] = [];
  private resolve: ((left: Promise<void> | undefined) => void) | undefined;
  private hasExpired = false;

  constructor(runtime: Runtime, roster: Roster) {
    this.runtime = runtime;
    this.roster = roster;
    this.done = new Promise((resolve) => (this.resolve = resolve));
  }

  /** Of several timeouts, the first to run out counts. */
  expireIn(timeout: number): void {
    if (!this.resolve || timeout > LONGEST_DELAY) return;
    this.timers.push(setTimeout(() => this.expire(), timeout));
  }

  /** No caller is waiting for any call. A batch may yet be waiting for its source or its reader. */
  onIdle(): void {
    const { roster, runtime, resolve } = this;
    const hasWork = roster.batches.size > 0 || runtime.preparing?.size;
    if (!resolve || (hasWork && !this.hasExpired)) return;
    // Work that ignores its signal may never end, so its slots are written off.
    for (const call of [...roster.calls]) {
      // A standing stream would never end either.
      if (call.terms.request) call.onClosed?.(AbortSignal.abort(this.error()));
      call.events()?.drop(call.id);
    }
    if (roster.calls.size > 0) return;
    this.resolve = undefined;
    for (const timer of this.timers) clearTimeout(timer);
    resolve(runtime.link?.leave());
  }

  private error() {
    return errorOf({ code: "closed", retryAt: undefined }, this.runtime.defaults, undefined);
  }

  private expire(): void {
    const { roster, runtime } = this;
    const cause = this.error();
    const signal = AbortSignal.abort(cause);
    this.hasExpired = true;
    for (const block of runtime.preparing ?? []) block.isLeft = true;
    // It brings a step even if there is nothing to abort.
    runtime.events().close();
    for (const batch of [...roster.batches]) batch.onClosed(cause);
    for (const call of [...roster.calls]) call.onClosed?.(signal);
  }
}
