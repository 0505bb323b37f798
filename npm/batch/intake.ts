import type { StreamOptions } from "../api/types.ts";
import { warnOfBatch } from "../runtime/activity.ts";
import type { Terms } from "../runtime/ports.ts";
import { override } from "../runtime/terms.ts";
import { RESTORED } from "./feed.ts";
import { ItemCall, type Owner, Unfinished } from "./item.ts";
import type { Line } from "./line.ts";
import { neverSent, type Skipping, type Stop, unfit } from "./sink.ts";
import { ENDED, PENDING } from "./source.ts";

/** What a scout passes over runs whether or not an ordered stream has room for its outcomes. */
const MOST_OUT_OF_ORDER = 1024;

/** How long a stop waits for an item that is on its way from the source, which may never answer. */
const SOURCE_GRACE = 2_000;

export interface Puller<Item> extends Owner {
  readonly line: Line<Item>;
  readonly stopped: Skipping | undefined;
  /** Nobody is listening for the items that are left. */
  readonly isAbandoned: boolean;
  readonly isAborted: boolean;
  /** The source may have more, which will not be read. */
  cutShort(stop: Stop): void;
}

/** Turns a batch's units into calls, as far ahead as the core asks and the sink has room for. */
export class Intake<Item> {
  readonly unfinished = new Unfinished();
  /** Unfinished calls, less those that have succeeded and await only the core's word. */
  active = 0;
  lookahead = 0;
  /** The distance of the scout that the core is waiting for. */
  scoutAt: number | undefined = undefined;
  private readonly batch: Puller<Item>;
  /** Made at a stop that finds an item on its way. */
  private grace: ReturnType<typeof setTimeout> | undefined = undefined;
  private isGraceOver = false;

  constructor(batch: Puller<Item>) {
    this.batch = batch;
  }

  /** Pulls while there is room. False once there will be no more. */
  pull(): boolean {
    const { batch } = this;
    const { units, items, sink } = batch.line;
    if (this.scoutAt !== undefined) this.sendScout();
    while (!batch.stopped) {
      if (units.isMixed) while (sink.hasRoom && units.passOver());
      if (units.isEmpty) return this.finish(items.cut);
      if (this.active >= batch.runtime.options.concurrency + this.lookahead) {
        if (units !== items) units.source.readAhead?.();
        return true;
      }
      if (!sink.hasRoom || (sink.isJammed && !units.hasPassedOver)) return true;
      const item = units.next();
      if (item === PENDING) return true;
      if (item !== ENDED && item !== RESTORED) this.submit(item, units.index);
    }
    return this.skipRest(batch.stopped);
  }

  sendScout(): void {
    const { line, stopped, terms, runtime, options } = this.batch;
    const isOrdered = (options as StreamOptions).ordered;
    const distance = Math.min(this.scoutAt!, isOrdered ? MOST_OUT_OF_ORDER : Infinity);
    const scout = stopped ? undefined : line.units.scout(distance);
    if (scout === PENDING) return;
    this.scoutAt = undefined;
    const call = scout && this.submit(scout.item, scout.index);
    if (terms.batch === undefined) return;
    runtime.events().scouted(terms.batch, call?.id);
  }

  /** Accounts for the units that are at hand. As `pull`, it is false once there are no more. */
  private skipRest(stop: Skipping): boolean {
    const { units, items, sink } = this.batch.line;
    while (!this.batch.isAbandoned && units.isAtHand) {
      if (units.isEmpty) return this.finish(items.cut);
      if (!sink.hasRoom || (sink.isJammed && !units.hasPassedOver)) return true;
      const item = units.next();
      if (item === PENDING) return true;
      if (item !== ENDED && item !== RESTORED)
        sink.put(neverSent({ item, index: units.index }, stop));
    }
    this.batch.cutShort(stop);
    return this.awaitsItem() || this.finish(stop);
  }

  /** Whether to wait for an item that is on its way, so that it can be skipped and is not lost. */
  private awaitsItem(): boolean {
    const { batch } = this;
    const { input, items } = batch.line;
    if (!input.isPending || batch.isAbandoned) return false;
    this.grace ??= setTimeout(() => {
      this.isGraceOver = true;
      batch.fill();
    }, SOURCE_GRACE);
    if (!this.unfinished.isEmpty || !(this.isGraceOver || batch.isAborted)) return true;
    input.onLate = (item) => {
      const index = items.pulled;
      const message = `item ${index} came from its source after the batch had ended, and was not run`;
      warnOfBatch(batch.terms, index, { type: "warning", code: "LATE_ITEM", message, item });
    };
    return false;
  }

  private finish(cut: Stop | undefined): false {
    if (this.grace) clearTimeout(this.grace);
    if (cut) this.batch.cutShort(cut);
    return false;
  }

  private submit(item: unknown, index: number): ItemCall | undefined {
    const { batch } = this;
    const terms = batch.line.perUnit ? this.termsOf(item, index) : batch.terms;
    if (!terms) return undefined;
    // Outside the `try`, in which the engine does not inline a constructor's call to `super`.
    const call = new ItemCall(batch, terms, item, index);
    try {
      batch.runtime.submit(call);
    } catch (error) {
      return void batch.line.sink.put(unfit(item, index, error));
    }
    this.unfinished.add(call);
    this.active++;
    return call;
  }

  /** Ends the item if one of its own options will not do. */
  private termsOf(item: unknown, index: number): Terms | undefined {
    const { line, terms } = this.batch;
    try {
      return override(terms, line.perUnit!(item, index));
    } catch (error) {
      return void line.sink.put(unfit(item, index, error));
    }
  }
}
