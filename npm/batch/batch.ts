import { internalError, type PacelineError } from "../api/errors.ts";
import { andThen } from "../api/options.ts";
import type { Kind } from "../api/outcome.ts";
import type { BatchOptions, StreamOptions } from "../api/types.ts";
import type { Ending } from "../generated/wire.ts";
import { attemptsStarted } from "../runtime/call.ts";
import { type Context, within } from "../runtime/context.ts";
import {
  contextUnder,
  currentAncestor,
  enclosing,
  standInFor,
  survivor,
} from "../runtime/lineage.ts";
import { randomName } from "../runtime/names.ts";
import type { Ancestor, Block, Feeder, Runtime, StandIn, Terms } from "../runtime/ports.ts";
import { unwatch, type Watcher, watch } from "../runtime/signals.ts";
import { Intake, type Puller } from "./intake.ts";
import type { ItemCall } from "./item.ts";
import { Line } from "./line.ts";
import { type BatchPort, type Job, termsOf } from "./plan.ts";
import { NOWHERE, neverSent, type Sink, type Skipping, type Stop, skipping } from "./sink.ts";

/** A batch from its start to its end: it has its intake pull, and puts what becomes of each call in a sink. */
export class Batch<Item> implements Feeder, Puller<Item>, Watcher {
  readonly runtime: Runtime;
  readonly options: BatchOptions<unknown>;
  readonly terms: Terms;
  readonly line: Line<Item>;
  context: Context | undefined = undefined;
  ancestor: Ancestor | undefined;
  standIn: StandIn | undefined = undefined;
  submittedAfter = 0;
  next: Feeder | undefined = undefined;
  /** Settles once a source that was cut short has closed. */
  closing: Promise<void> | undefined = undefined;
  begun: Block | undefined = undefined;
  isAbandoned = false;
  isAborted = false;
  isTraceable = false;
  private readonly hasReader: boolean;
  private readonly intake = new Intake(this);
  private state: "new" | "pulling" | "filling" | "exhausted" | "ended" = "new";
  /** Why it starts nothing more. The first reason stands. */
  stopped: Skipping | undefined = undefined;
  /** The latest stop of a scope, so that all the items that it turns away share one error. */
  private lastStop: Skipping | undefined = undefined;
  private cut: Stop | undefined = undefined;
  private isRefillDue = false;
  private name: string | undefined;

  constructor(job: Job<Item>, sink: Sink<Item>) {
    const { target, options } = job;
    this.runtime = target.runtime;
    this.ancestor = currentAncestor(target.through);
    this.terms = termsOf(job, this.ancestor);
    this.terms.keepsRecords = !sink.ignoresRecords;
    this.hasReader = sink.hasReader === true;
    this.options = options as BatchOptions<unknown>;
    this.name = options.job;
    this.line = new Line(this as BatchPort<Item>, job, sink);
  }

  get size(): number | undefined {
    return this.line.items.source.size;
  }

  get job(): string {
    return (this.name ??= randomName());
  }

  census(): { total: number | undefined; pulled: number; running: number } {
    const { pulled, isOver, cut } = this.line.items;
    const running = this.intake.unfinished.countAttempting();
    return { total: this.size ?? (isOver && !cut ? pulled : undefined), pulled, running };
  }

  start(): void {
    const { runtime, terms, options, hasReader } = this;
    // A stream may be read by a task that did not make it.
    if (hasReader && !terms.parent)
      terms.parent = enclosing(runtime, (this.ancestor = currentAncestor()));
    if (!runtime.isShared && !terms.parent) this.standIn = standInFor(terms.idempotent === true);
    this.isTraceable = runtime.isShared || !!(terms.parent ?? this.standIn);
    this.context = contextUnder(this.standIn, runtime.host);
    this.submittedAfter = attemptsStarted;
    if (runtime.isShared) this.begun = { runtime, isLeft: runtime.isClosed };
    terms.batch = runtime.openBatch(this, {
      size: Math.ceil((this.size ?? 0) / this.line.width),
      isLazy: this.size === undefined,
      hasReader,
      variesInScope: isFunction(options.scope),
      variesInOrder: isFunction(options.priority) || isFunction(options.tenant),
      hasScopeLimits: !!runtime.options.perScope,
      wantsReport: !!options.onProgress,
    });
    runtime.host.retain?.(this.context!);
    this.line.sink.onStart?.();
    this.state = "pulling";
    watch(this.signals(), this);
    // On a limiter of its own it waits for the core's first word, which brings an allowance.
    if (runtime.isShared || runtime.options.perScope) this.fill();
    else runtime.order(terms);
  }

  fill(): void {
    try {
      if (this.state === "pulling") {
        // The source, the sink and the options are the user's code, and may call back in.
        this.state = "filling";
        const hasMore = this.intake.pull();
        if (this.state === "filling") this.state = hasMore ? "pulling" : "exhausted";
      }
      if (this.state !== "pulling" && this.intake.unfinished.isEmpty) this.onEmpty();
    } catch (cause) {
      this.onBroken(cause);
    }
  }

  onGrown(): void {
    // Packs that are handed back are no reason to ask an iterator again after its end.
    if (this.line.growth) this.line.items.reopen();
    this.line.units.reopen();
    if (this.state === "exhausted") this.state = "pulling";
  }

  // Stopping.

  /** Starts nothing new. With `isAbort`, running calls end now too. */
  stop(stop: Stop, isAbort = false): void {
    if (this.state === "ended" || (this.stopped && !isAbort)) return;
    this.isAborted = isAbort;
    const { cause } = (this.stopped ??= skipping(stop));
    for (const call of this.intake.unfinished) {
      if (isAbort) call.abort(stop.cause);
      else call.withdraw(cause);
    }
    if (this.terms.batch !== undefined) this.runtime.events().stopped(this.terms.batch);
    this.line.sink.onStop?.(stop);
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

  /** Ends at once, as nothing that it would wait for can be relied on. */
  onBroken(cause: unknown): void {
    const error = internalError(cause);
    this.cut = this.stopped = skipping({ code: error.code, cause: error, kind: "permanent" });
    for (const call of this.intake.unfinished) call.withdraw(error);
    if (this.state !== "ended") this.end();
  }

  // What the core says.

  onCommandsDone(): void {
    this.isRefillDue = false;
    this.refill();
  }

  onLookahead(items: number | undefined): void {
    this.intake.lookahead = items ?? 1 - this.runtime.options.concurrency;
    within(this.context, this.fill, this);
  }

  onScout(distance: number): void {
    // Zero only hurries a scout that is awaited, and this one may have been sent meanwhile.
    if (distance === 0 && this.intake.scoutAt === undefined) return;
    this.intake.scoutAt = distance;
    if (this.state === "exhausted") this.intake.sendScout();
    else within(this.context, this.fill, this);
  }

  onMix(): void {
    // An ordered stream could yield nothing until most of its items were done.
    this.line.units.isMixed = !(this.options as StreamOptions).ordered;
  }

  onClosed(cause: PacelineError): void {
    within(this.context, () => this.stop({ code: "CLOSED", cause, kind: "permanent" }, true), this);
  }

  onDropped(cause: PacelineError): void {
    this.stopped ??= skipping({ code: cause.code, cause, kind: "transient" });
    this.leaveRuntime();
    within(this.context, this.fill, this);
  }

  // What its calls say.

  /** Pulling now puts the next item in line for the slot that this one is giving up. */
  onSuccess(call: ItemCall): void {
    call.isActive = false;
    this.intake.active--;
    this.fill();
  }

  onFinish(call: ItemCall, ending: Ending | undefined, error: PacelineError | undefined): void {
    if (this.state === "ended") call.endDraining();
    else if (error || call.attempts === 0) this.putStopped(call, ending, error);
    else this.line.sink.put(call);
    // A socket that was opened in an attempt keeps its call, and so its batch, but need not keep results.
    call.result = undefined;
    // Only now, so that the batch cannot end before the sink has the item.
    this.intake.unfinished.remove(call);
    if (call.isActive) this.intake.active--;
    // Once for all the calls that end in a turn.
    if (this.intake.unfinished.isEmpty) this.refill();
    else if (!this.isRefillDue) this.refillSoon();
  }

  private refillSoon(): void {
    this.isRefillDue = this.runtime.afterCommands(this);
    if (!this.isRefillDue) this.refill();
  }

  private refill(): void {
    // On a shared limiter this may be anyone's turn, and a generator must not run as them.
    const isInStrangersTurn =
      this.runtime.isShared && (this.size === undefined || this.line.perUnit);
    if (isInStrangersTurn) within(this.context, this.fill, this);
    else this.fill();
  }

  /** For a call that ended with a stop, or never started. */
  private putStopped(
    call: ItemCall,
    ending: Ending | undefined,
    cause: PacelineError | undefined,
  ): void {
    const stop = cause && this.stopOf(cause, call.kind);
    const stopsAll = stop && ending?.inBatch === "stops";
    if (stopsAll && call.attempts === 0) this.stop(stop);
    const isTurnedAway = ending?.inBatch === "skipped";
    const reason =
      call.rejected &&
      (isTurnedAway ? (this.stopped ?? stop) : call.attempts === 0 && this.stopped);
    if (reason) this.line.sink.put(neverSent(call, reason, call.records()));
    else this.line.sink.put(call);
    if (reason) call.endDraining();
    if (stopsAll) this.stop(stop);
  }

  private stopOf(cause: PacelineError, kind: Kind): Skipping {
    const last = this.lastStop?.cause as PacelineError | undefined;
    const isSame = last?.code === cause.code && Math.abs(last.retryAt! - cause.retryAt!) < 1000;
    if (!isSame) this.lastStop = skipping({ code: cause.code, cause, kind });
    return this.lastStop!;
  }

  // Ending.

  private onEmpty(): void {
    if (this.state === "exhausted") this.end();
    if (this.state !== "ended") return;
    this.leaveRuntime();
    // A timer that a worker has set keeps its batch, which must not keep the round before in turn.
    if (!this.runtime.host.isRemote) this.context = undefined;
    this.terms.parent = undefined;
    this.ancestor = survivor(this.ancestor);
    if (this.standIn) Object.assign(this.standIn, { isOver: true, ancestor: this.ancestor });
  }

  cutShort(stop: Stop): void {
    if (this.cut) return;
    this.cut = stop;
    const { cut, source } = this.line.items;
    if (cut?.code !== "SOURCE_FAILED") this.closing = source.close();
    if (stop !== this.stopped) this.line.sink.onStop?.(stop);
  }

  private end(): void {
    this.state = "ended";
    if (this.intake.unfinished.isEmpty) this.leaveRuntime();
    this.line.sink.end(this.cut);
    this.line.sink = NOWHERE;
    unwatch(this.signals(), this);
    const { begun, line } = this;
    if (begun) andThen(line.recorder?.records.closed, () => (begun.isLeft = true));
  }

  private leaveRuntime(): void {
    if (this.terms.batch === undefined) return;
    this.runtime.closeBatch(this.terms.batch);
    this.runtime.host.release?.(this.context!);
    this.terms.batch = undefined;
  }

  private signals(): readonly AbortSignal[] {
    const { stopSignal } = this.options;
    return stopSignal ? [...this.terms.signals, stopSignal] : this.terms.signals;
  }
}

function isFunction(value: unknown): boolean {
  return typeof value === "function";
}
