import type { Attempt } from "../driver/attempt.ts";
import { Call } from "../driver/call.ts";
import type { Terms } from "../driver/terms.ts";
import type { PacelineError } from "../errors.ts";
import type { Batch } from "./batch.ts";
import type { Ended } from "./sink.ts";

/** The call for one item of a batch. */
export class ItemCall<Item> extends Call implements Ended<Item> {
  readonly item: Item;
  readonly index: number;
  /** Its neighbours among the batch's unfinished calls. */
  older: ItemCall<Item> | undefined = undefined;
  newer: ItemCall<Item> | undefined = undefined;
  /** Still counts against what the batch may pull. */
  isActive = true;
  private readonly batch: Batch<Item>;

  constructor(batch: Batch<Item>, terms: Terms, item: Item, index: number) {
    super(batch.driver, terms, batch.context);
    this.batch = batch;
    this.item = item;
    this.index = index;
  }

  override start(): void {
    const halt = this.batch.haltFor(this.terms);
    if (halt) this.withdraw(halt.cause);
    super.start();
  }

  invoke(attempt: Attempt): unknown {
    const { worker } = this.batch;
    return worker(this.item, this.index, attempt);
  }

  protected override names(): string[] {
    return [this.batch.job, this.batch.keyOf(this.item, this.index)];
  }

  protected override place(): number {
    return this.index;
  }

  protected override onSuccess(): void {
    this.batch.onSuccess(this);
  }

  override onRetry(): void {
    this.batch.onRetry();
  }

  protected deliver(stop: PacelineError | undefined): void {
    this.batch.onFinish(this, stop);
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

  *[Symbol.iterator](): Iterator<ItemCall<Item>> {
    for (let call = this.oldest; call; call = call.newer) yield call;
  }
}
