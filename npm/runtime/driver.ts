import { internalError } from "../api/errors.ts";
import { type EventDetail, notify } from "../api/events.ts";
import type { Report } from "../api/report.ts";
import type { RunningCall } from "../api/running.ts";
import type { Stats } from "../api/stats.ts";
import type { LimiterOptions } from "../api/types.ts";
import { binding } from "../engine/binding.ts";
import { dispatch, recover, step } from "../engine/crossing.ts";
import { freeLimiter, newLimiterId, noteResting } from "../engine/lifetime.ts";
import { isBlank } from "../engine/queries.ts";
import { type BatchFacts, EventWriter, type Quote } from "../generated/wire.ts";
import { hasBatchBudgets, joinLate, openAccount } from "./account.ts";
import { onSubmitted } from "./activity.ts";
import { Clock } from "./clock.ts";
import { Closing } from "./closing.ts";
import { within } from "./context.ts";
import { FastPath } from "./fast-path.ts";
import { Figures } from "./figures.ts";
import { LocalHost } from "./host.ts";
import { limitsOf, membersOf, scopesOf } from "./limits.ts";
import { Pool } from "./pool.ts";
import type * as ports from "./ports.ts";
import { Roster } from "./roster.ts";
import { runningOf } from "./running.ts";
import { defaultTerms, orderOf } from "./terms.ts";
import { Till } from "./till.ts";
import { Timesheet } from "./timesheet.ts";
import { Troubles } from "./troubles.ts";
import { isWorkers, WorkersHost } from "./workers.ts";

const resolved = Promise.resolve();
/** Of any driver: they share the buffer that holds the commands being carried out. */
let isInTurn = false;
/** Left empty by the last batch to end. Growing a new one is a tenth of a small batch's cost. */
let spareOutbox: EventWriter | undefined;

/** Runs one limiter of the core: gathers its events, crosses once a turn, and passes on the commands. */
export class Driver implements ports.Runtime, ports.Stepper {
  readonly isShared: boolean;
  readonly lanes: ports.Lanes;
  readonly clock = new Clock();
  readonly till = new Till();
  readonly timesheets = { task: new Timesheet(), request: new Timesheet() };
  troubles: Troubles | undefined = undefined;
  options: LimiterOptions;
  defaults: ports.Terms;
  /** In the core, where it exists from its first step. */
  id = -1;
  link: ports.StoreLink | undefined = undefined;
  pool: Pool | undefined = undefined;
  isContested = false;
  private readonly roster = new Roster(this);
  private readonly fastPath = new FastPath();
  private readonly figures: Figures = new Figures(this, this.fastPath);
  private outbox: EventWriter | undefined = undefined;
  /** Those that the core was told last. */
  private terms: ports.Terms | undefined = undefined;
  isPaused = false;
  private closing: Closing | undefined = undefined;
  /** As of the last step: no caller is waiting for any call. */
  private hasNoCallers = true;
  private hasScopeLimits = false;
  /** The batches that have asked for `afterCommands`, linked. */
  private refills: ports.Feeder | undefined = undefined;
  private isActing = false;
  private isScheduled = false;
  /** When the core asked for its next step. */
  private due = Infinity;
  private isDue = false;
  /** The last turn left nothing to do, so any time may have passed since. */
  private wasQuiet = false;
  private hasRested = false;
  private chosenHost: ports.Host | undefined = undefined;

  constructor(options: LimiterOptions, isShared: boolean, lanes: ports.Lanes) {
    this.lanes = lanes;
    this.options = options;
    this.defaults = defaultTerms(options);
    this.isShared = isShared;
    if (!options.pool) return;
    this.pool = new Pool(options.pool, undefined);
    // So that a `perScope` that fails for a member does so here.
    membersOf(options, this.pool);
  }

  get host(): ports.Host {
    return (this.chosenHost ??=
      this.isShared && isWorkers() ? new WorkersHost(this) : new LocalHost(this));
  }

  get isClosed(): boolean {
    return this.closing !== undefined;
  }

  get streak(): number {
    return this.fastPath.streak;
  }

  // What the limiter's own methods do.

  configure(options: LimiterOptions): void {
    const isNew = options.perScope !== this.options.perScope;
    const live = isNew ? this.liveCalls() : [];
    const named = new Map(
      live.map(({ terms }) => [`${terms.scope} ${terms.request?.model}`, terms]),
    );
    // First, so that nothing has changed if `perScope` throws.
    const scopes = [...named.values()].flatMap((terms) => scopesOf(options, terms));
    if (this.pool && !options.pool)
      throw new TypeError("pool cannot be removed; make another limiter");
    const pool = options.pool && new Pool(options.pool, this.pool);
    const tellMembers = membersOf(options, pool);
    this.pool = pool;
    this.options = options;
    this.defaults = defaultTerms(options);
    if (this.outbox) {
      this.events().configure(limitsOf(options, this.isShared));
      this.till.set(this.events(), options.budget);
      if (options.budget) for (const call of this.roster.calls) this.quote(call, joinLate(call));
      tellMembers(this.events());
    }
    for (const [name, limits] of scopes) this.events().configureScope(name, limits);
    this.terms = undefined;
    for (const batch of this.roster.batches) within(batch.context, batch.fill, batch);
  }

  setPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    if (this.outbox) this.events().setPaused(isPaused);
  }

  close(timeout: number): Promise<void> {
    this.events().close();
    this.closing ??= new Closing(this, this.roster);
    this.closing.expireIn(timeout);
    return this.closing.done;
  }

  stats(scope?: string): Stats {
    return this.figures.stats(scope);
  }

  running(batch?: number): RunningCall[] {
    return runningOf(this, this.liveCalls(), batch);
  }

  report(): Report {
    return this.figures.report(this.liveCalls());
  }

  private liveCalls(): ports.Submission[] {
    return [...this.roster.calls, ...this.fastPath];
  }

  // What calls, batches, hosts and stores ask of it.

  events(): EventWriter {
    const outbox = this.outbox ?? this.open();
    if (outbox.length === 0) this.fastPath.report(outbox, this);
    this.schedule();
    return outbox;
  }

  order(terms: ports.Terms): void {
    if (terms === this.terms) return;
    const { options } = this;
    // Once set, a scope's limits have to be taken away again if `perScope` is.
    this.hasScopeLimits ||= options.perScope !== undefined;
    const scopes = this.hasScopeLimits ? scopesOf(options, terms) : undefined;
    if (scopes) for (const [name, limits] of scopes) this.events().configureScope(name, limits);
    this.events().order(orderOf(this, terms, scopes?.[1]?.[0]));
    this.terms = terms;
  }

  submit(call: ports.Submission): void {
    const quotes = this.options.budget || hasBatchBudgets ? openAccount(call) : undefined;
    if (call.terms === this.terms && !call.account && this.fastPath.admit(call)) this.schedule();
    else {
      this.order(call.terms);
      this.events().submit(this.enter(call));
      if (quotes) this.quote(call, quotes);
      this.host.retain?.(call.context!);
    }
    if (call.ancestor || call.terms.listeners.length > 0) onSubmitted(call);
  }

  succeed(call: ports.Submission): void {
    if (this.fastPath.succeed(call)) this.schedule();
    else call.events()?.succeeded(call.id);
  }

  openBatch(batch: ports.Feeder, facts: BatchFacts): number {
    const events = this.events();
    const id = this.roster.batches.add(batch);
    events.openBatch(id, facts);
    return id;
  }

  closeBatch(id: number): void {
    this.roster.closeBatch(id);
    this.schedule();
  }

  afterCommands(batch: ports.Feeder): boolean {
    if (!this.isActing) return false;
    batch.next = this.refills;
    this.refills = batch;
    return true;
  }

  emit(detail: EventDetail): boolean {
    const call = this.roster.calls.values.find((call) => call?.terms.listeners.length);
    if (call) within(call.context, () => call.emit(detail), call);
    if (detail.type === "warning" && detail.code === "STORE_UNAVAILABLE") {
      (this.troubles ??= new Troubles(this)).onFailure(undefined, () => detail.message, !!call);
    }
    return this.roster.calls.size > 0;
  }

  wake(): void {
    this.isDue = true;
    // A worker can advance fake timers from inside a turn.
    if (isInTurn || this.isScheduled) this.schedule();
    else this.turn();
  }

  retire(): boolean {
    if (this.id < 0) return true;
    if (!this.isIdle || !isBlank(this.id)) return false;
    this.figures.carryOver();
    this.leaveCore();
    return true;
  }

  // The turn.

  /** It never runs inside another, whose commands it would overwrite. Nothing is thrown past it. */
  private readonly turn = (): void => {
    const { fastPath, outbox } = this;
    if (!outbox) return void (this.isScheduled = false);
    try {
      // The next turn is scheduled last, behind the workers that settle at once.
      this.isScheduled = isInTurn = true;
      if (this.wasQuiet) this.catchUp();
      // Reading the clock costs as much as the rest of a turn, and only records need it.
      const now = this.terms?.keepsRecords ? this.time() : undefined;
      let hasStarted = this.needsStep(outbox) ? this.step(outbox, now) : this.skipStep();
      // Calls that have ended make room for others, which can start in the same turn.
      if (!hasStarted)
        hasStarted = this.needsStep(outbox) ? this.step(outbox, now) : fastPath.start();
      this.isScheduled = isInTurn = false;
      if (hasStarted || fastPath.waiting || this.needsStep(outbox)) return this.schedule();
      this.wasQuiet = true;
      this.host.wakeAt(this.troubles ? this.troubles.watch(this.due) : this.due);
      if (this.hasNoCallers) this.closing?.onIdle();
      if (this.due === Infinity) this.rest();
    } catch (cause) {
      this.isScheduled = isInTurn = false;
      this.startAfresh(cause);
    }
  };

  /** Any time may have passed since the last turn, which the fast path would not notice. */
  private catchUp(): void {
    const { fastPath } = this;
    const now = this.time();
    this.wasQuiet = false;
    if (fastPath.passed === 0) fastPath.passedAt = now;
    this.isDue ||= now >= this.due || now >= fastPath.passedAt + 1;
  }

  private needsStep(outbox: EventWriter): boolean {
    return this.isDue || outbox.length > 0 || this.fastPath.needsStep;
  }

  /** True if any call has started. */
  private skipStep(): boolean {
    this.isActing = true;
    const hasStarted = this.fastPath.turn();
    this.endActing();
    return hasStarted;
  }

  private endActing(): void {
    this.isActing = false;
    for (let batch = this.refills; batch; batch = this.refills) {
      this.refills = batch.next;
      batch.next = undefined;
      batch.onCommandsDone();
    }
  }

  /** A batch's opening step has no call to time, and Node takes milliseconds to set up its clock. */
  private time(): number {
    const isOpening = this.id < 0 && this.roster.calls.size === 0 && !this.link;
    // A shared limiter's report counts from its first step.
    return isOpening && !this.isShared ? this.clock.now : this.clock.read();
  }

  /** True if any call has started. */
  private step(outbox: EventWriter, now = this.time()): boolean {
    if (this.id < 0) this.id = newLimiterId();
    if (outbox.length === 0) this.fastPath.report(outbox, this);
    this.figures.clearUnsent();
    this.roster.onStep();
    const reply = step(this.id, now, outbox);
    this.due = reply.due;
    this.isContested = reply.isContested;
    this.hasNoCallers = reply.isIdle;
    this.isDue = this.due <= now;
    // A call that has to be sent to its own request cannot start on the spot.
    this.fastPath.allowance = this.host.isRemote ? -1 : reply.allowance;
    this.fastPath.passedAt = now;
    this.isActing = true;
    dispatch(this.id, reply, this.roster);
    this.endActing();
    return this.isDue;
  }

  /** Gives a call its id in the core. */
  enter(call: ports.Submission): number {
    if (call.terms.request) this.figures.unsentRequests++;
    else this.figures.unsentTasks++;
    return (call.id = this.roster.calls.add(call));
  }

  private quote(call: ports.Submission, quotes: Quote[]): void {
    for (const quote of quotes) this.events().quote(call.id, quote);
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    // Not `queueMicrotask`, which fake timers replace.
    void resolved.then(this.turn);
  }

  // Its life in the core.

  private open(): EventWriter {
    // If the core cannot load, the submitter hears of it rather than a microtask.
    binding();
    const tellMembers = membersOf(this.options, this.pool);
    const outbox = (this.outbox = spareOutbox ?? new EventWriter());
    spareOutbox = undefined;
    outbox.configure(limitsOf(this.options, this.isShared));
    // A core that has failed may still have the budget under its old number, with calls that are gone.
    this.till.number = 0;
    this.till.set(outbox, this.options.budget);
    for (const row of this.figures.earlierBooks) outbox.restoreRow(row);
    tellMembers(outbox);
    if (this.isPaused) outbox.setPaused(true);
    this.link = (this.options.store as ports.LinkedStore | undefined)?.link(this);
    if (this.closing) outbox.close();
    return outbox;
  }

  private get isIdle(): boolean {
    const { calls, batches } = this.roster;
    return calls.size === 0 && batches.size === 0 && !this.isScheduled && !this.link;
  }

  /** Nothing is due. A batch's own limiter is freed as soon as the batch and its work are over. */
  private rest(): void {
    if (this.hasRested || (!this.isShared && this.roster.batches.size > 0)) return;
    if (!this.isShared && this.isIdle) {
      spareOutbox = this.outbox;
      return this.leaveCore();
    }
    this.hasRested = true;
    noteResting(this);
  }

  private leaveCore(): void {
    const { id } = this;
    this.id = -1;
    this.outbox = this.terms = undefined;
    this.hasRested = false;
    this.fastPath.clear();
    if (id >= 0) freeLimiter(id, this);
  }

  /** The two sides no longer agree. Fails every call, and leaves a new limiter for later ones. */
  private startAfresh(cause: unknown): void {
    const [error, { roster }] = [internalError(cause), this];
    const [known, unreported] = [[...roster.calls], [...this.fastPath]];
    for (const call of known) roster.forget(call.id);
    for (const call of unreported) call.id = -1;
    this.link?.close();
    this.link = undefined;
    this.figures.clearUnsent();
    this.isDue = this.isActing = false;
    this.host.wakeAt((this.due = Infinity));
    // A core that fails even at this fails the next turn too, and is dealt with then.
    for (const action of [recover, () => this.leaveCore()]) notify(action, undefined);
    for (const batch of [...roster.batches]) batch.onDropped(error);
    this.endActing();
    for (const call of [...known, ...unreported]) call.onOrphaned(error);
    this.closing?.onIdle();
  }
}
