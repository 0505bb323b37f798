import { PacelineError } from "../api/errors.ts";
import { Fifo } from "./fifo.ts";
import { keyOf, MAX_KEYS } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import { type Ended, isDone, Relay, type Sink } from "./sink.ts";
import { ENDED, PENDING, type Source } from "./source.ts";

/** A lazy source may be endless, so its keys are kept only this far in case something is added. */
const KEYS_BEFORE_ADD = 100_000;

/** Stands at both ends of a batch that has keys, and feeds it the items that its workers add. */
export class Growth<Item> extends Relay<Item> implements Source<Item> {
  size: number | undefined;
  readonly list: readonly Item[] | undefined;
  /** How many items the input has, once that is known. */
  inputSize: number | undefined;
  private readonly batch: BatchPort<Item>;
  private readonly source: Source<Item>;
  /** With a checkpoint these are known already. Otherwise they are gathered at the first `add`. */
  private readonly inputKeys: Set<string>;
  private readonly notesKeys: boolean;
  /** Until then, those that a lazy source has had, unless they became too many. */
  private earlyKeys: unknown[] | undefined = [];
  private addedKeys: Set<string> | undefined = undefined;
  private readonly waiting = new Fifo<[key: string, item: Item]>();

  constructor(batch: BatchPort<Item>, source: Source<Item>, sink: Sink<Item>, keys?: Set<string>) {
    super(sink);
    this.batch = batch;
    this.source = source;
    this.size = this.inputSize = source.size;
    this.list = source.list;
    this.inputKeys = keys ?? new Set();
    this.notesKeys = !keys;
  }

  get isHolding(): boolean {
    return !!this.source.isHolding;
  }

  /** The key of an item that a worker is adding. Throws if it cannot be added. */
  admit(item: Item): string {
    if (!this.earlyKeys) {
      const advice = "give the batch an array or a checkpoint";
      throw new RangeError(
        `the first call.add came after 100,000 items of a lazy source; ${advice}`,
      );
    }
    if (!this.addedKeys) {
      this.addedKeys = new Set();
      for (const key of this.earlyKeys.splice(0)) this.inputKeys.add(String(key));
      if (this.notesKeys) this.list?.forEach(this.note, this);
    }
    if (this.addedKeys.size >= MAX_KEYS) {
      throw new PacelineError("TOO_MANY_ITEMS", "a batch grows by at most 16 million items");
    }
    return keyOf(this.batch.options, item, this.size ?? this.inputKeys.size, "an added item");
  }

  pull(index: number): Item | typeof ENDED | typeof PENDING {
    if (index < (this.inputSize ?? Infinity)) {
      const item = this.source.pull(index);
      if (item === PENDING) return item;
      if (item !== ENDED) {
        if (this.notesKeys && !this.list) this.note(item, index);
        return item;
      }
      this.onInputEnded(index);
    }
    return this.waiting.size > 0 ? this.waiting.shift()[1] : ENDED;
  }

  close(): Promise<void> | undefined {
    return this.source.close();
  }

  override put(ended: Ended<Item>): void {
    if (ended.added && isDone(ended)) this.grow(ended.added);
    super.put(ended);
  }

  private grow(added: ReadonlyMap<string, Item>): void {
    const { waiting } = this;
    const before = waiting.size;
    for (const entry of added) {
      if (this.inputKeys.has(entry[0]) || this.addedKeys!.has(entry[0])) continue;
      this.addedKeys!.add(entry[0]);
      waiting.push(entry);
    }
    if (this.size === undefined || waiting.size === before) return;
    this.size += waiting.size - before;
    this.batch.onGrown();
  }

  /** What was added before the input came to the same key gives way to it. */
  private onInputEnded(size: number): void {
    const { waiting } = this;
    for (let left = waiting.size; left > 0; left--) {
      const entry = waiting.shift();
      if (!this.inputKeys.has(entry[0])) waiting.push(entry);
    }
    this.inputSize = size;
    this.size = size + waiting.size;
  }

  private note(item: Item, index: number): void {
    if (!this.addedKeys && index >= KEYS_BEFORE_ADD) return void (this.earlyKeys = undefined);
    try {
      const key = this.batch.options.key!(item, index);
      if (this.addedKeys) this.inputKeys.add(String(key));
      else this.earlyKeys!.push(key);
    } catch {
      // An item with no key is the same as no other. It fails only if it asks for its key.
    }
  }
}
