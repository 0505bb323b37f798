import { check, FUNCTION } from "../api/options.ts";
import type { Worker } from "../api/types.ts";
import { BatchBudget } from "./budget.ts";
import { Feed } from "./feed.ts";
import { Growth } from "./growth.ts";
import type { Work } from "./item.ts";
import { KeptPacks } from "./kept-packs.ts";
import { packingOf } from "./packed.ts";
import { type Pack, Packer } from "./packer.ts";
import { type BatchPort, type Job, type PerItem, perItemOf } from "./plan.ts";
import { Recorder } from "./recorder.ts";
import { Reporter } from "./reporter.ts";
import type { Numbered, Sink } from "./sink.ts";
import { type Input, type Source, sourceOf } from "./source.ts";
import { Unpacker } from "./unpacker.ts";

/**
 * The layers between a batch and its user's source and sink. Each option adds its own, so a batch
 * pays only for those that it has. The batch makes a call for each *unit*: an item, or a pack.
 */
export class Line<Item> implements Work {
  readonly input: Input<Item>;
  readonly items: Feed<Item>;
  readonly units: Feed<unknown>;
  sink: Sink<unknown>;
  readonly worker: Worker<unknown, unknown>;
  readonly perUnit: PerItem<unknown> | undefined;
  /** The most items in a unit. */
  readonly width: number = 1;
  readonly growth: Growth<Item> | undefined = undefined;
  readonly recorder: Recorder<Item> | undefined = undefined;

  constructor(batch: BatchPort<Item>, { items, worker, options }: Job<Item>, sink: Sink<Item>) {
    let source: Source<Item> = (this.input = sourceOf(items, batch));
    check("worker", worker, FUNCTION);
    const keys = options.checkpoint && new Set<string>();
    if (options.onProgress) sink = new Reporter(batch, options.onProgress, sink);
    if (options.key) source = sink = this.growth = new Growth(batch, source, sink, keys);
    if (keys) source = sink = this.recorder = new Recorder(batch, this.growth, sink, keys);
    if (options.budget) sink = new BatchBudget(batch, this.recorder?.records, sink);
    this.items = new Feed(source, options.maxItems);
    const packing = packingOf(worker);
    if (packing) {
      const kept = this.recorder && new KeptPacks(batch, this.recorder.records);
      const packer = new Packer(batch, this.items, sink, packing, kept);
      const unpacker = new Unpacker(batch, packer, sink, packing);
      this.units = new Feed(packer, undefined);
      this.sink = unpacker;
      this.worker = unpacker.worker as Worker<unknown, unknown>;
      this.perUnit = (pack) => (pack as Pack<Item>).options;
      this.width = packing.size;
    } else {
      this.units = this.items;
      this.sink = sink;
      this.worker = worker as Worker<unknown, unknown>;
      this.perUnit = perItemOf(options) as PerItem<unknown> | undefined;
    }
  }

  itemsOf(unit: Numbered<unknown>): readonly Numbered<unknown>[] {
    return this.units === this.items ? [unit] : (unit.item as Pack<Item>).members;
  }
}
