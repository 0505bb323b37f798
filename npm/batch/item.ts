import type { PacelineError } from "../api/errors.ts";
import { redactKey } from "../api/redact.ts";
import type { Call as AnyAttempt, Worker } from "../api/types.ts";
import type { Ending } from "../generated/wire.ts";
import type { Attempt } from "../runtime/attempt.ts";
import { Call } from "../runtime/call.ts";
import type { Context } from "../runtime/context.ts";
import type { Origin, StepKeeper, Terms } from "../runtime/ports.ts";
import { isInStepOf } from "../runtime/step.ts";
import { namesOf } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import type { Ended, Numbered } from "./sink.ts";

/** What a batch's calls do, and what they may add to it or keep in its checkpoint. */
export interface Work {
  readonly worker: Worker<unknown, unknown>;
  readonly growth: { admit(item: unknown): string } | undefined;
  readonly recorder:
    | { stepKeeper(items: readonly Numbered<unknown>[]): StepKeeper | undefined }
    | undefined;
  itemsOf(unit: Numbered<unknown>): readonly Numbered<unknown>[];
}

/** A batch, as its calls see it. */
export interface Owner extends BatchPort<unknown>, Origin {
  readonly context: Context | undefined;
  readonly line: Work;
  readonly isTraceable: boolean;
  onSuccess(call: ItemCall): void;
  onFinish(call: ItemCall, ending: Ending | undefined, stop: PacelineError | undefined): void;
  onBroken(cause: unknown): void;
}

/** The call for one item of a batch, or for one pack. */
export class ItemCall extends Call implements Ended<unknown> {
  readonly item: unknown;
  readonly index: number;
  /** Its neighbours among the batch's unfinished calls. */
  older: ItemCall | undefined = undefined;
  newer: ItemCall | undefined = undefined;
  /** Still counts against what the batch may pull. */
  isActive = true;
  // These are set only on the few calls that have them.
  declare added: Map<string, unknown> | undefined;
  declare ending: Ending | undefined;
  declare protected origin: Owner;

  constructor(batch: Owner, terms: Terms, item: unknown, index: number) {
    super(batch.runtime, terms, batch.context, batch);
    this.item = item;
    this.index = index;
  }

  override start(): void {
    const { stopped } = this.origin;
    if (stopped) this.withdraw(stopped.cause);
    if (this.attempts > 0) this.added &&= undefined;
    super.start();
  }

  invoke(attempt: Attempt): unknown {
    const { worker } = this.origin.line;
    return worker(this.item, this.index, attempt);
  }

  add(attempt: AnyAttempt, item: unknown): void {
    const { growth } = this.origin.line;
    if (!growth)
      throw new TypeError("call.add needs the batch's option key, to know an item again");
    if (!this.isAttempting || attempt.attempt !== this.attempts) {
      throw new TypeError(`call.add came after the attempt at item ${this.place()} had ended`);
    }
    if (isInStepOf(this)) {
      // A step that is done is not run again, so a retry or a rerun would lose what it had added.
      throw new TypeError(
        "call.add is inside a step; return the items from it, and add them after",
      );
    }
    const key = growth.admit(item);
    if (!(this.added ??= new Map()).has(key)) this.added.set(key, item);
  }

  stepKeeper(): StepKeeper | undefined {
    return this.origin.line.recorder?.stepKeeper(this.items());
  }

  items(): readonly Numbered<unknown>[] {
    return this.origin.line.itemsOf(this);
  }

  override shownKey(): string | number {
    const { item, index } = this.items()[0]!;
    try {
      const key = this.origin.options.key?.(item, index);
      return typeof key === "number" ? key : key ? redactKey(key) : index;
    } catch {
      // Looking at a call must not fail it.
      return index;
    }
  }

  protected override names(): string[] {
    const { job, options } = this.origin;
    return [job, ...this.items().flatMap(({ item, index }) => namesOf(options, item, index))];
  }

  override place(): number {
    return this.items()[0]!.index;
  }

  protected override onSuccess(): void {
    this.origin.onSuccess(this);
  }

  protected deliver(ending: Ending | undefined, stop: PacelineError | undefined): void {
    if (ending) this.ending = ending;
    this.origin.onFinish(this, ending, stop);
  }

  /** Only an attempt that is tracked can be kept by a timer. */
  override onForgotten(): void {
    if (this.origin.isTraceable) super.onForgotten();
  }

  /** The batch sees to what its calls share. */
  protected override leaveAncestors(): void {
    if (this.terms !== this.origin.terms) this.terms.parent = undefined;
  }

  protected onUndeliverable(error: PacelineError): void {
    this.endDraining();
    this.origin.onBroken(error);
  }
}

/** A batch's unfinished calls, linked through the calls: a `Set` would double an item's cost. */
export class Unfinished {
  private oldest: ItemCall | undefined = undefined;
  private newest: ItemCall | undefined = undefined;

  get isEmpty(): boolean {
    return this.oldest === undefined;
  }

  add(call: ItemCall): void {
    call.older = this.newest;
    if (this.newest) this.newest.newer = call;
    else this.oldest = call;
    this.newest = call;
  }

  remove(call: ItemCall): void {
    const { older, newer } = call;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    call.older = call.newer = undefined;
  }

  /** Without the iterator, as a batch that chooses among its items holds up to 100,000. */
  countAttempting(): number {
    let count = 0;
    for (let call = this.oldest; call; call = call.newer) {
      if (call.isAttempting) count += call.items().length;
    }
    return count;
  }

  *[Symbol.iterator](): Iterator<ItemCall> {
    for (let call = this.oldest; call; call = call.newer) yield call;
  }
}
