import type { Outcome } from "../api/outcome.ts";
import type { StreamOptions } from "../api/types.ts";
import { Batch } from "./batch.ts";
import { Fifo } from "./fifo.ts";
import type { Job } from "./plan.ts";
import { cutShortError, type Ended, isGraceful, outcomeOf, type Sink, type Stop } from "./sink.ts";

const DEFAULT_BUFFER = 1000;

type Next<Value> = IteratorResult<Value, undefined>;

/** The sink that hands outcomes to a reader. */
export class Stream<Item, Result> implements Sink<Item> {
  readonly hasReader = true;
  private readonly batch: Batch<Item>;
  private readonly buffer: number;
  private ready = new Fifo<Outcome<Item, Result>>();
  /** With `ordered`: outcomes that wait for the item at `nextIndex`. */
  private readonly early: Map<number, Outcome<Item, Result>> | undefined;
  private nextIndex = 0;
  private readonly readers = new Fifo<
    (next: Next<Outcome<Item, Result>> | Promise<never>) => void
  >();
  private state: "new" | "open" | "ended" | "left" = "new";
  private cut: Stop | undefined = undefined;

  constructor(job: Job<Item>, options: StreamOptions<Item>) {
    this.batch = new Batch(job, this);
    const [{ width }, cap] = [this.batch.line, this.batch.runtime.options.concurrency];
    // Packs end out of order too, and a few rounds of them must fit.
    this.buffer = options.buffer ?? Math.max(DEFAULT_BUFFER, width > 1 ? 4 * cap * width : 0);
    this.early = options.ordered ? new Map() : undefined;
  }

  get hasRoom(): boolean {
    return this.ready.size < this.batch.runtime.options.concurrency;
  }

  get isJammed(): boolean {
    return this.early !== undefined && this.early.size >= this.buffer;
  }

  next(): Promise<Next<Outcome<Item, Result>>> {
    if (this.state === "new") {
      this.batch.start();
      if (this.state === "new") this.state = "open";
    }
    if (this.ready.size > 0) return Promise.resolve({ value: this.take(), done: false });
    if (this.state !== "open") return Promise.resolve(this.last());
    return new Promise((resolve) => this.readers.push(resolve));
  }

  async leave(): Promise<Next<never>> {
    const wasOpen = this.state === "open";
    this.ready = new Fifo();
    this.early?.clear();
    this.finish("left", undefined);
    if (wasOpen) this.batch.abandon(new Error("the stream's reader has left"));
    await this.batch.closing;
    const failure = wasOpen && (await this.batch.line.recorder?.records.closed);
    if (failure) throw cutShortError(failure);
    return { value: undefined, done: true };
  }

  put(ended: Ended<Item>): void {
    if (this.state === "left") return;
    const { early } = this;
    const outcome = outcomeOf<Item, Result>(ended);
    if (early && ended.index !== this.nextIndex) return void early.set(ended.index, outcome);
    this.offer(outcome);
    this.nextIndex++;
    while (early?.size && early.has(this.nextIndex)) {
      this.offer(early.get(this.nextIndex)!);
      early.delete(this.nextIndex++);
    }
  }

  end(cut: Stop | undefined): void {
    if (this.state !== "left") this.finish("ended", cut);
  }

  private offer(value: Outcome<Item, Result>): void {
    if (this.readers.size > 0) this.readers.shift()({ value, done: false });
    else this.ready.push(value);
  }

  private take(): Outcome<Item, Result> {
    const outcome = this.ready.shift();
    this.batch.fill();
    return outcome;
  }

  private finish(state: "ended" | "left", cut: Stop | undefined): void {
    this.state = state;
    this.cut = cut;
    while (this.readers.size > 0) this.readers.shift()(this.last());
  }

  /** A stream that was cut short throws once, so that it cannot be taken for complete. */
  private last(): Next<never> | Promise<never> {
    const { cut } = this;
    this.cut = undefined;
    if (!cut) return { value: undefined, done: true };
    return Promise.reject(isGraceful(cut) ? cutShortError(cut) : cut.cause);
  }
}
