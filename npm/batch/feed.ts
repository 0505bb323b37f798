import { type ErrorCode, PacelineError } from "../api/errors.ts";
import { Fifo } from "./fifo.ts";
import type { Numbered, Stop } from "./sink.ts";
import { ENDED, PENDING, type Source } from "./source.ts";

/** What `next` gives for an item that an earlier run has finished. */
export const RESTORED = Symbol("restored");

/** The golden ratio, whose multiples spread more evenly over a list than random numbers do. */
const STRIDE = 0.6180339887;

/** Numbers a source's items, and keeps those that a scout has been taken from behind. */
export class Feed<Item> {
  /** Of the item that `next` gave last. */
  index = 0;
  pulled = 0;
  /** The source has nothing more to give, and `cut` says why if it did not come to its own end. */
  isOver: boolean;
  cut: Stop | undefined = undefined;
  hasPassedOver = false;
  /** It gives the items that it has passed over in no order. */
  isMixed = false;
  readonly source: Source<Item>;
  private readonly maxItems: number | undefined;
  private spot = 0;
  private passedOver: Fifo<Numbered<Item>> | undefined = undefined;

  constructor(source: Source<Item>, maxItems: number | undefined) {
    this.source = source;
    this.maxItems = maxItems;
    this.isOver = source.size === 0;
    if ((source.size ?? 0) > (maxItems ?? Infinity)) throw this.tooMany();
  }

  get isEmpty(): boolean {
    return this.isOver && !this.hasPassedOver;
  }

  /** Its next item can be had without asking the user's source for another. */
  get isAtHand(): boolean {
    return this.source.size !== undefined || this.hasPassedOver || !!this.source.isHolding;
  }

  /** Its source has grown. */
  reopen(): void {
    this.isOver = this.cut !== undefined;
  }

  next(): Item | typeof ENDED | typeof PENDING | typeof RESTORED {
    if (this.hasPassedOver) return this.takePassedOver();
    const { list } = this.source;
    if (!list || this.pulled >= list.length) return this.read();
    // An array needs none of the checks in `read`, and is the source that has to be fastest.
    this.index = this.pulled++;
    this.isOver = this.pulled === this.source.size;
    return list[this.index]!;
  }

  /** The item that is `distance` ahead, or the last if that is nearer. Zero waits for no more. */
  scout(distance: number): Numbered<Item> | typeof PENDING | undefined {
    const passedOver = (this.passedOver ??= new Fifo());
    while (passedOver.size < distance && !this.isOver)
      if (!this.passOver() && !this.isOver) return PENDING;
    const position = Math.min(distance || Infinity, passedOver.size) - 1;
    this.hasPassedOver = passedOver.size > 1;
    return position < 0 ? undefined : passedOver.removeAt(position);
  }

  /** Reads one more item, and keeps it for later. False if there is none for now. */
  passOver(): boolean {
    const item = this.isOver ? ENDED : this.read();
    if (item === PENDING || item === ENDED) return false;
    if (item !== RESTORED) (this.passedOver ??= new Fifo()).push({ item, index: this.index });
    this.hasPassedOver ||= item !== RESTORED;
    return true;
  }

  private takePassedOver(): Item {
    if (this.isMixed) {
      this.spot = (this.spot + STRIDE) % 1;
      this.passedOver!.swapWithFront(Math.floor(this.spot * this.passedOver!.size));
    }
    const { item, index } = this.passedOver!.shift();
    this.index = index;
    this.hasPassedOver = this.passedOver!.size > 0;
    return item;
  }

  private read(): Item | typeof ENDED | typeof PENDING | typeof RESTORED {
    const { source } = this;
    let item: ReturnType<Source<Item>["pull"]>;
    try {
      item = source.pull(this.pulled);
    } catch (cause) {
      return this.fail("SOURCE_FAILED", cause);
    }
    if (item === PENDING) return PENDING;
    if ((this.isOver = item === ENDED)) return ENDED;
    if (this.pulled === this.maxItems) return this.fail("TOO_MANY_ITEMS", this.tooMany());
    this.index = this.pulled++;
    this.isOver = this.pulled === source.size;
    return source.restore?.(item as Item, this.index) ? RESTORED : item;
  }

  private fail(code: ErrorCode, cause: unknown): typeof ENDED {
    this.isOver = true;
    this.cut = { code, cause, kind: "permanent" };
    return ENDED;
  }

  private tooMany(): PacelineError {
    return new PacelineError(
      "TOO_MANY_ITEMS",
      `there are more than maxItems (${this.maxItems}) items`,
    );
  }
}
