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
  /** Its position among the batch's unfinished calls. */
  position = 0;
  /** Still counts against what the batch may pull. */
  isActive = true;
  private readonly batch: Batch<Item>;

  constructor(batch: Batch<Item>, terms: Terms, item: Item, index: number) {
    super(batch.driver, terms, batch.context);
    this.batch = batch;
    this.item = item;
    this.index = index;
  }

  invoke(attempt: Attempt): unknown {
    const { worker } = this.batch;
    return worker(this.item, this.index, attempt);
  }

  protected override name(): string[] {
    return [this.batch.job, this.batch.keyOf(this.item, this.index)];
  }

  protected override place(): number {
    return this.index;
  }

  protected override onSuccess(): void {
    this.batch.onSuccess(this);
  }

  protected deliver(stop: PacelineError | undefined): void {
    this.batch.onFinish(this, stop);
  }
}
