import { PacelineError } from "../api/errors.ts";
import type { AttemptRecord } from "../api/outcome.ts";
import type { CallOptions } from "../api/types.ts";
import type { Usage } from "../api/usage.ts";
import { type Feed, RESTORED } from "./feed.ts";
import { Fifo } from "./fifo.ts";
import type { KeptPacks } from "./kept-packs.ts";
import type { Packing } from "./packed.ts";
import { type BatchPort, type PerItem, perItemOf } from "./plan.ts";
import { NOWHERE, type Numbered, type Sink, unfit } from "./sink.ts";
import { ENDED, PENDING, type Source } from "./source.ts";

/** How long a partial pack waits for a lazy source, when a slot is free for it. */
const LINGER = 100;
/** A pack for a rare scope or tenant goes as it is once this many later items have been read. */
const MOST_BEHIND = 100_000;

/** With more packs than this in a minute's tokens, what is left over is too little to matter. */
const FEW_A_MINUTE = 20;

export interface Member<Item> extends Numbered<Item> {
  readonly cost: number | undefined;
}

/** Of the packs that some items have been in: their attempts, and each item's share of usage. */
export interface Past {
  readonly records: readonly AttemptRecord[];
  readonly usage: Usage | undefined;
}

export interface Pack<Item> extends Partial<Past> {
  readonly members: Member<Item>[];
  /** What its items have in common, and the sum of their costs. */
  readonly options: CallOptions;
}

export function packOf<Item>(members: Member<Item>[], options: CallOptions): Pack<Item> {
  const isCosted = members.some(({ cost }) => cost !== undefined);
  const cost = isCosted ? members.reduce((sum, { cost = 0 }) => sum + cost, 0) : undefined;
  return { members, options: { ...options, cost } };
}

/** The source that makes packs of a feed's items. Only items with the same options share one. */
export class Packer<Item> implements Source<Pack<Item>> {
  readonly size = undefined;
  readonly kept: KeptPacks<Item> | undefined;
  private readonly batch: BatchPort<Item>;
  private readonly items: Feed<Item>;
  private sink: Sink<Item>;
  private readonly packing: Packing<Item>;
  private readonly perItem: PerItem<Item> | undefined;
  private readonly variesBeyondCost: boolean;
  /** The packs that are being filled, oldest first, by their options. */
  private readonly open = new Map<string, Pack<Item>>();
  private readonly full = new Fifo<Pack<Item>>();
  /** Packs that were handed back, of which the latest goes first, and those that have yet to be. */
  private readonly returned: Pack<Item>[] = [];
  private readonly resting = new Map<Pack<Item>[], ReturnType<typeof setTimeout>>();
  private linger: ReturnType<typeof setTimeout> | undefined = undefined;
  /** Packs that start before this item have waited long enough. */
  private dueBefore = 0;

  constructor(
    batch: BatchPort<Item>,
    items: Feed<Item>,
    sink: Sink<Item>,
    packing: Packing<Item>,
    kept: KeptPacks<Item> | undefined,
  ) {
    if (packing.maxCost < Infinity && batch.options.cost === undefined) {
      throw new TypeError("maxCost needs the batch's option cost, to know what each item costs");
    }
    this.batch = batch;
    this.items = items;
    this.sink = sink;
    this.packing = packing;
    this.kept = kept;
    this.perItem = perItemOf(batch.options);
    this.variesBeyondCost = !!perItemOf({ ...batch.options, cost: undefined });
  }

  get hasPacks(): boolean {
    return this.open.size + this.full.size + this.returned.length + this.resting.size > 0;
  }

  get isHolding(): boolean {
    return this.hasPacks || this.items.isOver || this.items.isAtHand;
  }

  pull(): Pack<Item> | typeof ENDED | typeof PENDING {
    if (this.batch.stopped) for (const packs of this.resting.keys()) this.wake(packs);
    if (this.returned.length > 0) return this.returned.pop()!;
    this.readAhead();
    const { items, open, full } = this;
    if (full.size === 0 && open.size > 0) {
      const isLast = items.isEmpty || this.batch.stopped || this.sink.isJammed;
      const [[name, oldest]] = open as unknown as [[string, Pack<Item>]];
      if (isLast || oldest.members[0]!.index < this.dueBefore) this.seal(name);
    }
    if (full.size > 0) return full.shift();
    return items.isEmpty && !this.hasPacks ? ENDED : PENDING;
  }

  /** Also while every slot is taken, so that a slow source fills its packs meanwhile. */
  readAhead(): void {
    const { items, sink, open } = this;
    while (this.full.size === 0 && !items.isEmpty && sink.hasRoom && !sink.isJammed) {
      if (this.batch.stopped && !items.isAtHand) return;
      const item = items.next();
      if (item === PENDING) break;
      if (item !== ENDED && item !== RESTORED) this.add(item, items.index);
      if (items.index % MOST_BEHIND === 0) this.sealBefore(items.index - MOST_BEHIND);
    }
    if (open.size === 0 || items.source.size !== undefined) return;
    this.linger ??= setTimeout(() => {
      this.linger = undefined;
      this.dueBefore = items.pulled;
      this.batch.fill();
    }, LINGER);
  }

  /** Has the packs run after `wait`, in their order and before any new one. */
  handBack(packs: Pack<Item>[], wait: number): void {
    const wake = () => {
      this.wake(packs);
      this.batch.fill();
    };
    if (wait > 0) this.resting.set(packs, setTimeout(wake, wait));
    else this.wake(packs);
    this.batch.onGrown();
  }

  /** The batch closes the source of the items itself. */
  close(): undefined {}

  onEnd(): void {
    this.sink = NOWHERE;
    for (const timer of [this.linger, ...this.resting.values()]) clearTimeout(timer);
  }

  private wake(packs: Pack<Item>[]): void {
    clearTimeout(this.resting.get(packs));
    this.resting.delete(packs);
    while (packs.length > 0) this.returned.push(packs.pop()!);
  }

  private add(item: Item, index: number): void {
    const { size, maxCost } = this.packing;
    let own: CallOptions | undefined;
    try {
      own = this.perItem?.(item, index);
    } catch (error) {
      return this.sink.put(unfit(item, index, error));
    }
    const given = this.batch.options.cost;
    const cost = typeof given === "number" ? given : own?.cost;
    if (cost !== undefined && cost > maxCost) {
      const message = `item ${index} costs ${cost}, which is more than maxCost (${maxCost})`;
      return this.sink.put(unfit(item, index, new PacelineError("TOO_LARGE", message)));
    }
    const kept = this.kept?.find({ item, index });
    const name =
      (kept?.name ?? "") + (this.variesBeyondCost ? JSON.stringify({ ...own, cost: 0 }) : "");
    const older = this.open.get(name);
    if (older && cost && !kept && this.isTooCostly(older, cost)) this.seal(name);
    let pack = this.open.get(name);
    if (!pack) this.open.set(name, (pack = packOf([], own ?? {})));
    if (cost !== undefined) pack.options.cost = (pack.options.cost ?? 0) + cost;
    if (pack.members.push({ item, index, cost }) === Math.min(size, kept?.size ?? size))
      this.seal(name);
  }

  /** Packs of 0.4 of a minute's tokens would leave 0.2 unused, so large ones divide it evenly. */
  private isTooCostly({ members, options }: Pack<Item>, more: number): boolean {
    const [{ size, maxCost }, cost] = [this.packing, (options.cost ?? 0) + more];
    const ceiling = this.batch.runtime.options.tokensPerMinute ?? Infinity;
    const packs = Math.ceil(ceiling / Math.min(maxCost, (size * cost) / (members.length + 1)));
    return cost > (packs <= FEW_A_MINUTE ? ceiling / packs : maxCost);
  }

  private sealBefore(index: number): void {
    for (const [name, { members }] of this.open) if (members[0]!.index < index) this.seal(name);
  }

  private seal(name: string): void {
    this.full.push(this.open.get(name)!);
    this.open.delete(name);
    if (this.open.size > 0) return;
    clearTimeout(this.linger);
    this.linger = undefined;
  }
}
