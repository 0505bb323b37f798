import { check, FUNCTION } from "../api/options.ts";
import type { Worker } from "../api/types.ts";
import { Feed } from "./feed.ts";
import { type BatchPort, type Job, type PerItem, perItemOf } from "./plan.ts";
import { Recorder } from "./recorder.ts";
import { Reporter } from "./reporter.ts";
import type { Sink } from "./sink.ts";
import { sourceOf } from "./source.ts";

/**
 * The layers between a batch and its user's source and sink. Each option adds its own, so a batch
 * pays only for those that it has.
 */
export class Line<Item> {
  readonly feed: Feed<Item>;
  readonly sink: Sink<Item>;
  readonly worker: Worker<Item, unknown>;
  readonly perItem: PerItem<Item> | undefined;
  readonly recorder: Recorder<Item> | undefined = undefined;

  constructor(batch: BatchPort<Item>, { items, worker, options }: Job<Item>, sink: Sink<Item>) {
    let source = sourceOf(items, () => batch.fill());
    check("worker", worker, FUNCTION);
    if (options.onProgress) sink = new Reporter(batch, options.onProgress, sink);
    if (options.checkpoint) source = sink = this.recorder = new Recorder(batch, source, sink);
    this.feed = new Feed(source, options.maxItems);
    this.sink = sink;
    this.worker = worker;
    this.perItem = perItemOf(options);
  }
}
