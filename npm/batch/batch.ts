import type { Driver, Feeder } from "../driver/driver.ts";
import { type Context, within } from "../driver/host.ts";
import { randomName } from "../driver/names.ts";
import { unwatch, type Watcher, watch } from "../driver/signals.ts";
import { override, parentOf, type Terms } from "../driver/terms.ts";
import { Tell } from "../driver/wire.ts";
import { PacelineError } from "../errors.ts";
import { badValue, check, FUNCTION } from "../options.ts";
import type { BatchOptions, Items, Kind, Limit, Worker } from "../types.ts";
import { ItemCall, Unfinished } from "./item.ts";
import { Meter } from "./meter.ts";
import { type Plan, plan } from "./plan.ts";
import { Recorder } from "./recorder.ts";
import { type Sink, type Stop, skippedError } from "./sink.ts";
import { ENDED, PENDING, type Source, sourceOf } from "./source.ts";

/** A stop, with the one error that all its skipped items share. */
export interface Halt extends Stop {
  skipped: PacelineError;
}

/** Pulls items as the limiter has room for them, and puts what becomes of each in a sink. */
export class Batch<Item> implements Feeder, Watcher {
  readonly driver: Driver;
  readonly worker: Worker<Item, unknown>;
  readonly source: Source<Item>;
  readonly terms: Terms;
  readonly recorder: Recorder<Item> | undefined = undefined;
  context: Context | undefined = undefined;
  lookahead = 0;
  /** Settles once a source that was cut short has closed. */
  closing: Promise<void> | undefined = undefined;
  private readonly options: BatchOptions<Item>;
  private readonly perItem: Plan<Item>["perItem"];
  private readonly sink: Sink<Item>;
  private readonly hasReader: boolean;
  private readonly unfinished = new Unfinished<Item>();
  /** Unfinished calls, less those that have succeeded and await only the core's word. */
  private active = 0;
  private pulled = 0;
  private state: "new" | "pulling" | "filling" | "exhausted" | "ended" = "new";
  private halt: Halt | undefined = undefined;
  private haltedScopes: Map<string | undefined, Halt> | undefined = undefined;
  private cut: Stop | undefined = undefined;
  private isAbandoned = false;
  /** Until then no last attempt can be waiting for the other items. */
  private hasRetried = false;
  /** The source came to its own end. */
  private isWhole = false;
  private name: string | undefined;

  constructor(
    items: Items<Item>,
    limit: Limit,
    worker: Worker<Item, unknown>,
    options: BatchOptions<Item>,
    sink: Sink<Item>,
  ) {
    this.source = sourceOf(items, () => this.fill());
    ({ driver: this.driver, terms: this.terms, perItem: this.perItem } = plan(limit, options));
    check("worker", worker, FUNCTION);
    if ((this.source.size ?? 0) > (options.maxItems ?? Infinity)) throw tooMany(options);
    this.terms.keepsRecords = !sink.ignoresRecords;
    this.hasReader = sink.hasReader === true;
    this.worker = worker;
    this.options = options;
    this.sink = options.onProgress ? new Meter(this, options.onProgress, sink) : sink;
    this.name = options.job;
    if (options.checkpoint) {
      this.source = this.sink = this.recorder = new Recorder(this, options, this.sink);
    }
  }

  get job(): string {
    return (this.name ??= randomName());
  }

  keyOf(item: Item, index: number): string {
    const key: unknown = this.options.key ? this.options.key(item, index) : index;
    if (typeof key === "string" || Number.isFinite(key)) return String(key);
    throw badValue(`the key of item ${index}`, "a string or a finite number", key);
  }

  start(): void {
    const { driver, terms, options, source } = this;
    const events = driver.events();
    // What is read ahead gets to run, which a reader that has stopped would not want.
    const isVaried =
      !this.hasReader && [options.scope, options.priority, options.tenant].some(isFunction);
    // A stream may be read by a task that did not make it.
    if (this.hasReader) terms.parent ??= parentOf(driver);
    this.context = driver.host.context();
    driver.host.retain?.(this.context!);
    events.put(Tell.openBatch, (terms.batch = driver.batches.add(this)));
    events.append([Number(source.size === undefined), Number(isVaried)]);
    this.sink.onStart?.();
    this.state = "pulling";
    watch(this.signals(), this);
    // On a limiter of its own it waits for the core's first word, which brings an allowance.
    if (driver.isShared) this.fill();
    else driver.order(terms);
  }

  fill(): void {
    if (this.state === "pulling") {
      // The source, the sink and the options are the user's code, and may call back in.
      this.state = "filling";
      this.state = this.pull() ? "pulling" : "exhausted";
    }
    if (this.hasRetried && (this.state === "exhausted" || this.sink.isJammed))
      this.tell(Tell.drained);
    if (this.state === "exhausted" && this.unfinished.isEmpty) this.end();
  }

  census(): { total: number | undefined; pulled: number; running: number } {
    const { source, pulled } = this;
    const running = [...this.unfinished].filter((call) => call.isAttempting).length;
    return { total: source.size ?? (this.isWhole ? pulled : undefined), pulled, running };
  }

  /** Starts nothing new. With `isAbort`, running calls end now too. */
  stop(stop: Stop, isAbort = false): void {
    if (this.state === "ended" || (this.halt && !isAbort)) return;
    const halt = (this.halt ??= haltOf(stop));
    for (const call of this.unfinished) {
      if (isAbort) call.abort(stop.cause);
      else call.withdraw(halt.cause);
    }
    this.sink.onStop?.(stop);
    this.fill();
  }

  /** Stops, and does not go on to account for the items that are left: nobody is listening. */
  abandon(cause: unknown): void {
    this.isAbandoned = true;
    this.stop({ code: "STOPPED", cause, kind: "permanent" });
    this.fill();
  }

  onAbort(signal: AbortSignal): void {
    const isAbort = this.terms.signals.includes(signal);
    const code = isAbort ? "ABORTED" : "STOPPED";
    this.stop({ code, cause: signal.reason, kind: "permanent" }, isAbort);
  }

  drop(cause: unknown): void {
    this.halt ??= haltOf({ code: "STALLED", cause, kind: "transient" });
    this.leaveDriver();
    within(this.context, this.fill, this);
  }

  onRetry(): void {
    this.hasRetried = true;
    this.fill();
  }

  /** Pulling now puts the next item in line for the slot that this one is giving up. */
  onSuccess(call: ItemCall<Item>): void {
    call.isActive = false;
    this.active--;
    this.fill();
  }

  onFinish(call: ItemCall<Item>, stop: PacelineError | undefined): void {
    if (stop && call.attempts === 0) this.haltScope(call, stop);
    const halt = call.attempts === 0 ? this.haltFor(call.terms) : undefined;
    if (halt) this.reject(call.item, call.index, halt.skipped, halt.kind);
    else this.sink.put(call);
    if (stop && call.attempts > 0) this.haltScope(call, stop);
    // Only now, so that the batch cannot end before the sink has the item.
    this.unfinished.remove(call);
    if (call.isActive) this.active--;
    // On a shared limiter this may be anyone's turn, and a generator must not run as them.
    const runsUserCode = this.source.size === undefined || this.perItem;
    if (this.driver.isShared && runsUserCode) within(this.context, this.fill, this);
    else this.fill();
  }

  /** Pulls while there is room. False once there will be no more. */
  private pull(): boolean {
    const { source, sink, driver } = this;
    for (;;) {
      if (this.halt && (source.size === undefined || this.isAbandoned))
        return this.cutShort(this.halt);
      if (this.pulled === source.size) return false;
      const window = this.halt ? Infinity : driver.options.concurrency + this.lookahead;
      if (this.active >= window || !sink.hasRoom) return true;
      let item: ReturnType<Source<Item>["pull"]>;
      try {
        item = source.pull();
      } catch (cause) {
        return this.cutShort({ code: "SOURCE_FAILED", cause, kind: "permanent" });
      }
      if (item === PENDING) return true;
      if (item === ENDED) {
        this.isWhole = true;
        return false;
      }
      if (this.pulled === this.options.maxItems) {
        const cause = tooMany(this.options);
        return this.cutShort({ code: cause.code, cause, kind: "permanent" });
      }
      this.submit(item, this.pulled++);
    }
  }

  private submit(item: Item, index: number): void {
    if (this.recorder?.restore(item, index)) return;
    let { terms } = this;
    try {
      if (this.perItem && !this.halt) terms = override(terms, this.perItem(item, index));
    } catch (error) {
      return this.reject(item, index, error, "permanent");
    }
    const halt = this.haltFor(terms);
    if (halt) return this.reject(item, index, halt.skipped, halt.kind);
    const call = new ItemCall(this, terms, item, index);
    this.unfinished.add(call);
    this.active++;
    this.driver.submit(call);
  }

  private reject(item: Item, index: number, result: unknown, kind: Kind): void {
    this.sink.put({ item, index, result, rejected: true, kind, records: () => [] });
  }

  haltFor(terms: Terms): Halt | undefined {
    return this.haltedScopes?.get(terms.scope) ?? this.halt;
  }

  private haltScope({ terms, kind }: ItemCall<Item>, cause: PacelineError): void {
    const stop = { code: cause.code, cause, kind };
    if (!isFunction(this.options.scope) || !cause.retryAt) return this.stop(stop);
    if (this.haltFor(terms)) return;
    (this.haltedScopes ??= new Map()).set(terms.scope, haltOf(stop));
  }

  private cutShort(stop: Stop): false {
    this.cut = stop;
    if (stop.code !== "SOURCE_FAILED") this.closing = this.source.close();
    if (stop !== this.halt) this.sink.onStop?.(stop);
    return false;
  }

  private end(): void {
    this.state = "ended";
    unwatch(this.signals(), this);
    this.leaveDriver();
    this.sink.end(this.cut);
  }

  private leaveDriver(): void {
    if (Number.isNaN(this.terms.batch)) return;
    this.driver.closeBatch(this.terms.batch);
    this.driver.host.release?.(this.context!);
    this.terms.batch = NaN;
  }

  private tell(event: number): void {
    if (!Number.isNaN(this.terms.batch)) this.driver.tell(event, this.terms.batch);
  }

  private signals(): readonly AbortSignal[] {
    const { stopSignal } = this.options;
    return stopSignal ? [...this.terms.signals, stopSignal] : this.terms.signals;
  }
}

function haltOf(stop: Stop): Halt {
  // Nothing is wrong with an item that was only stopped, and it is worth running again.
  const kind = stop.kind === "permanent" ? "transient" : stop.kind;
  return { ...stop, kind, skipped: skippedError(stop) };
}

function isFunction(value: unknown): boolean {
  return typeof value === "function";
}

function tooMany({ maxItems }: { maxItems?: number | undefined }): PacelineError {
  return new PacelineError("TOO_MANY_ITEMS", `there are more than maxItems (${maxItems}) items`);
}
