import { ignore } from "../api/events.ts";
import { badValue } from "../api/options.ts";
import type { Items } from "../api/types.ts";
import { asBegun } from "../runtime/ambient.ts";
import type { BatchPort } from "./plan.ts";

/** What `pull` gives in place of an item. */
export const ENDED = Symbol("ended");
export const PENDING = Symbol("pending");

/** A batch's items, pulled one at a time. */
export interface Source<Item> {
  /** Known for a collection, whose every item can then be accounted for. */
  readonly size: number | undefined;
  /** A collection's items, which are the first that `pull` gives. */
  readonly list?: readonly Item[] | undefined;
  /** An item has left its origin, which may be a queue, and has yet to be pulled. */
  readonly isHolding?: boolean;
  /** May throw. After `PENDING`, the source has the batch `fill` when it is worth asking again. */
  pull(index: number): Item | typeof ENDED | typeof PENDING;
  /** Takes the item that was just pulled. True if it has been dealt with, and needs no call. */
  restore?(item: Item, index: number): boolean;
  /** The batch has no room for now. */
  readAhead?(): void;
  /** Never rejects. */
  close(): Promise<void> | undefined;
}

/** The user's own source, under all of a batch's layers. */
export interface Input<Item> extends Source<Item> {
  /** An item has been asked for, and so may have left its origin too. */
  readonly isPending?: boolean;
  /** Set once nobody will pull that item. */
  onLate?: (item: unknown) => void;
}

type Reader = Pick<BatchPort<unknown>, "fill" | "begun">;

export function sourceOf<Item>(items: Items<Item>, batch: Reader): Input<Item> {
  // Copied, as `items.map` would have read them all before any worker could change them.
  if (Array.isArray(items)) return new ListSource<Item>(items.slice());
  if (items instanceof Set || items instanceof Map) return new ListSource([...items] as Item[]);
  const source = Object(items) as Partial<Iterable<Item> & AsyncIterable<Item>>;
  if (source[Symbol.asyncIterator]) return new AsyncSource(items as AsyncIterable<Item>, batch);
  if (source[Symbol.iterator]) return new SyncSource(items as Iterable<Item>);
  throw badValue("items", "an iterable or an async iterable", items);
}

class ListSource<Item> implements Source<Item> {
  readonly size: number;
  readonly list: readonly Item[];

  constructor(items: Item[]) {
    this.list = items;
    this.size = items.length;
  }

  pull(index: number): Item | typeof ENDED {
    return index < this.size ? this.list[index]! : ENDED;
  }

  close(): undefined {}
}

class SyncSource<Item> implements Source<Item> {
  readonly size = undefined;
  private readonly items: Iterable<Item>;
  private iterator: Iterator<Item> | undefined = undefined;

  constructor(items: Iterable<Item>) {
    this.items = items;
  }

  pull(): Item | typeof ENDED {
    const next = (this.iterator ??= this.items[Symbol.iterator]()).next();
    return next.done ? ENDED : next.value;
  }

  close(): Promise<void> {
    // Later, because the generator may be the one that is stopping the batch.
    return Promise.resolve()
      .then(() => this.iterator?.return?.())
      .then(ignore, ignore);
  }
}

class AsyncSource<Item> implements Input<Item> {
  readonly size = undefined;
  isPending = false;
  onLate?: (item: unknown) => void;
  private readonly items: AsyncIterable<Item>;
  private readonly batch: Reader;
  private iterator: AsyncIterator<Item> | undefined = undefined;
  private ready: PromiseSettledResult<IteratorResult<Item>> | undefined = undefined;

  constructor(items: AsyncIterable<Item>, batch: Reader) {
    this.items = items;
    this.batch = batch;
  }

  get isHolding(): boolean {
    return this.ready?.status === "fulfilled" && !this.ready.value.done;
  }

  pull(): Item | typeof ENDED | typeof PENDING {
    const { ready } = this;
    this.ready = undefined;
    if (ready?.status === "rejected") throw ready.reason;
    if (ready) return ready.value.done ? ENDED : ready.value.value;
    if (!this.isPending) void this.request();
    return PENDING;
  }

  close(): Promise<void> | undefined {
    const closed = (async () => void (await this.iterator?.return?.()))().catch(ignore);
    // A generator closes only after the item that it is working on, which may never come.
    return this.isPending ? undefined : closed;
  }

  private async request(): Promise<void> {
    this.isPending = true;
    try {
      const next = () => (this.iterator ??= this.items[Symbol.asyncIterator]()).next();
      const value = await asBegun(this.batch.begun, next);
      this.ready = { status: "fulfilled", value };
      if (this.onLate && !value.done) this.onLate(value.value);
    } catch (reason) {
      // An iterator that throws at once must not be heard from before `pull` has returned.
      await undefined;
      this.ready = { status: "rejected", reason };
    }
    this.isPending = false;
    this.batch.fill();
  }
}
