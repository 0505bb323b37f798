import type { PacelineError } from "../api/errors.ts";
import { redactKey } from "../api/redact.ts";
import type { Worker } from "../api/types.ts";
import type { Ending } from "../generated/wire.ts";
import type { Attempt } from "../runtime/attempt.ts";
import { Call } from "../runtime/call.ts";
import type { Context } from "../runtime/context.ts";
import type { Origin, Terms } from "../runtime/ports.ts";
import { namesOf } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import type { Ended, Stop } from "./sink.ts";

/** A batch, as its calls see it. */
export interface Owner<Item> extends BatchPort<Item>, Origin {
  readonly context: Context | undefined;
  readonly worker: Worker<Item, unknown>;
  stopFor(terms: Terms): Stop | undefined;
  onRetry(): void;
  onSuccess(call: ItemCall<Item>): void;
  onFinish(call: ItemCall<Item>, ending: Ending | undefined, stop: PacelineError | undefined): void;
  onBroken(cause: unknown): void;
}

/** The call for one item of a batch. */
export class ItemCall<Item> extends Call implements Ended<Item> {
  readonly item: Item;
  readonly index: number;
  /** Its neighbours among the batch's unfinished calls. */
  older: ItemCall<Item> | undefined = undefined;
  newer: ItemCall<Item> | undefined = undefined;
  /** Still counts against what the batch may pull. */
  isActive = true;
  declare protected readonly origin: Owner<Item>;

  constructor(batch: Owner<Item>, terms: Terms, item: Item, index: number) {
    super(batch.runtime, terms, batch.context, batch);
    this.item = item;
    this.index = index;
  }

  override start(): void {
    const stop = this.origin.stopFor(this.terms);
    if (stop) this.withdraw(stop.cause);
    super.start();
  }

  invoke(attempt: Attempt): unknown {
    const { worker } = this.origin;
    return worker(this.item, this.index, attempt);
  }

  override shownKey(): string | number {
    try {
      const key = this.origin.options.key?.(this.item, this.index);
      return typeof key === "number" ? key : key ? redactKey(key) : this.index;
    } catch {
      // Looking at a call must not fail it.
      return this.index;
    }
  }

  protected override names(): string[] {
    return [this.origin.job, ...namesOf(this.origin.options, this.item, this.index)];
  }

  protected override place(): number {
    return this.index;
  }

  protected override onSuccess(): void {
    this.origin.onSuccess(this);
  }

  protected override onRetry(): void {
    this.origin.onRetry();
  }

  protected deliver(ending: Ending | undefined, stop: PacelineError | undefined): void {
    this.origin.onFinish(this, ending, stop);
  }

  protected onUndeliverable(error: PacelineError): void {
    this.endDraining();
    this.origin.onBroken(error);
  }
}

/** A batch's unfinished calls, linked through the calls: a `Set` would double an item's cost. */
export class Unfinished<Item> {
  private oldest: ItemCall<Item> | undefined = undefined;
  private newest: ItemCall<Item> | undefined = undefined;

  get isEmpty(): boolean {
    return this.oldest === undefined;
  }

  add(call: ItemCall<Item>): void {
    call.older = this.newest;
    if (this.newest) this.newest.newer = call;
    else this.oldest = call;
    this.newest = call;
  }

  remove(call: ItemCall<Item>): void {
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
    for (let call = this.oldest; call; call = call.newer) if (call.isAttempting) count++;
    return count;
  }

  *[Symbol.iterator](): Iterator<ItemCall<Item>> {
    for (let call = this.oldest; call; call = call.newer) yield call;
  }
}
