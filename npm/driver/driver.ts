import { binding } from "../binding.ts";
import type { limitedFetch } from "../fetch/request.ts";
import type { run } from "../run.ts";
import type { LimiterOptions, Stats, StoreLink } from "../types.ts";
import type { Call } from "./call.ts";
import { Clock } from "./clock.ts";
import { Express, PASSED, UNREPORTED } from "./express.ts";
import { type Context, type Host, LocalHost, within } from "./host.ts";
import { Ids } from "./ids.ts";
import { freeLimiter, newLimiterId, noteResting } from "./lifetime.ts";
import { Outbox } from "./outbox.ts";
import { ask } from "./queries.ts";
import { statsOf } from "./stats.ts";
import { defaultTerms, type Terms } from "./terms.ts";
import { Ask, Command, HEAD, Message, Tell } from "./wire.ts";
import { isWorkers, WorkersHost } from "./workers.ts";

/** A batch, as its driver sees it. */
export interface Feeder {
  readonly context: Context | undefined;
  /** Items that it may have unfinished beyond the cap. */
  lookahead: number;
  fill(): void;
  drop(reason: unknown): void;
}

/** The ways to submit a call. They are built on the driver, so it is handed them. */
export interface Lanes {
  run: typeof run;
  fetch: typeof limitedFetch;
}

const resolved = Promise.resolve();
/** Of any driver: they share the buffer that holds the commands being obeyed. */
let isInTurn = false;

/** Runs one limiter of the core: gathers its events, crosses once a turn, and obeys the commands. */
export class Driver {
  /** False for the limiter of a single batch, which nothing else can reach. */
  readonly isShared: boolean;
  readonly lanes: Lanes;
  readonly calls = new Ids<Call>();
  readonly batches = new Ids<Feeder>();
  readonly express = new Express();
  readonly clock = new Clock();
  /** Tasks and requests that the core has yet to hear of. */
  readonly unsent: [number, number] = [0, 0];
  options: LimiterOptions;
  defaults: Terms;
  paused = false;
  /** In the core, where it exists from its first step. */
  id = -1;
  link: StoreLink | undefined = undefined;
  /** As they stood when the core last forgot this limiter. */
  earlier: Stats | undefined = undefined;
  private outbox: Outbox | undefined = undefined;
  /** Those that the core was told last. */
  private terms: Terms | undefined = undefined;
  private isScheduled = false;
  /** When the core asked for its next step. */
  private due = Infinity;
  private isDue = false;
  private hasRested = false;
  private chosenHost: Host | undefined = undefined;

  constructor(options: LimiterOptions, isShared: boolean, lanes: Lanes) {
    this.lanes = lanes;
    this.options = options;
    this.defaults = defaultTerms(options);
    this.isShared = isShared;
  }

  get host(): Host {
    return (this.chosenHost ??=
      this.isShared && isWorkers() ? new WorkersHost(this) : new LocalHost(this));
  }

  configure(options: LimiterOptions): void {
    this.options = options;
    this.defaults = defaultTerms(options);
    if (this.outbox) this.events().limits(options);
    for (const batch of this.batches.values) if (batch) within(batch.context, batch.fill, batch);
  }

  setPaused(paused: boolean): void {
    this.paused = paused;
    if (this.outbox) this.tell(Tell.setPaused, 0, [Number(paused)]);
  }

  /** Tells the core the terms of the calls to come. */
  order(terms: Terms): void {
    if (terms !== this.terms) this.events().order((this.terms = terms));
  }

  submit(call: Call): void {
    if (call.terms === this.terms && this.express.admit(call)) return this.schedule();
    this.order(call.terms);
    this.enter(call, Tell.submit, this.events());
    this.host.retain?.(call.context!);
  }

  /** The attempt gave a plain value. */
  succeed(call: Call): void {
    if (call.id !== UNREPORTED) return call.tell(Tell.succeeded);
    call.id = PASSED;
    this.schedule();
  }

  tell(event: number, id: number, fields?: readonly number[]): void {
    const events = this.events();
    events.put(event, id);
    if (fields) events.append(fields);
  }

  /** Where to write events. Every live call has its id by then, and a step follows in a microtask. */
  events(): Outbox {
    const outbox = this.outbox ?? this.open();
    if (outbox.isEmpty) this.endAllowance(outbox);
    this.schedule();
    return outbox;
  }

  closeBatch(id: number): void {
    this.batches.remove(id);
    this.schedule();
  }

  /** Leaves the core until the next call, unless that would forget something. */
  retire(): boolean {
    if (!this.isIdle || !ask(Ask.isBlank, this.id)[0]) return false;
    this.earlier = statsOf(this);
    this.close();
    return true;
  }

  /** The time that the core asked to be woken at has come. */
  wake(): void {
    this.isDue = true;
    // A worker can advance fake timers from inside a turn.
    if (isInTurn || this.isScheduled) this.schedule();
    else this.turn();
  }

  /** One turn's work. It never runs inside another, whose commands it would overwrite. */
  private readonly turn = (): void => {
    const { express, outbox } = this;
    if (!outbox) return;
    // The next turn is scheduled last, behind the workers that settle at once.
    this.isScheduled = isInTurn = true;
    // Reading the clock costs as much as the rest of a turn, and only records need it.
    const now = this.terms?.keepsRecords ? this.clock.read() : undefined;
    express.deliver();
    if (this.isDue || !outbox.isEmpty || express.needsStep) this.step(outbox, now ?? this.time());
    const startsCalls = express.waiting !== undefined;
    express.start();
    this.isScheduled = isInTurn = false;
    if (startsCalls || this.isDue || !outbox.isEmpty) return this.schedule();
    this.host.wakeAt(this.due);
    if (this.due === Infinity) this.rest();
  };

  /** A batch's opening step has no call to time, and Node takes milliseconds to set up its clock. */
  private time(): number {
    return this.id < 0 && this.calls.size === 0 && !this.link ? this.clock.now : this.clock.read();
  }

  private step(outbox: Outbox, now: number): void {
    const core = binding();
    if (this.id < 0) this.id = newLimiterId();
    if (outbox.isEmpty) this.endAllowance(outbox);
    const count = outbox.unload(HEAD);
    this.unsent[0] = this.unsent[1] = 0;
    let words = core.words();
    words[0] = Ask.step;
    words[1] = this.id;
    words[2] = now;
    words[3] = count;
    core.exchange();
    words = core.words();
    this.due = words[2]!;
    this.isDue = this.due <= now;
    // A call that has to be sent to its own request cannot start on the spot.
    this.express.allowance = this.host.isRemote ? -1 : words[3]!;
    this.obey();
  }

  private enter(call: Call, event: number, outbox: Outbox): void {
    outbox.put(event, (call.id = this.calls.add(call)));
    this.unsent[call.terms.request ? 1 : 0]++;
  }

  private endAllowance(outbox: Outbox): void {
    const { express } = this;
    if (express.passed > 0) outbox.put(Tell.passed, express.passed);
    let event: number = Tell.started;
    for (let call = express.first; call; ) {
      const { id, next } = call;
      if (call === express.waiting) event = Tell.submit;
      this.enter(call, event, outbox);
      if (id === PASSED) outbox.put(Tell.succeeded, call.id);
      call.next = undefined;
      call = next;
    }
    express.clear();
  }

  private open(): Outbox {
    // If the core cannot load, the submitter hears of it rather than a microtask.
    binding();
    const outbox = (this.outbox = new Outbox());
    outbox.limits(this.options);
    if (this.paused) outbox.append([Tell.setPaused, 0, 1]);
    this.link = this.options.store?.link(this);
    return outbox;
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    // Not `queueMicrotask`, which fake timers replace.
    void resolved.then(this.turn);
  }

  private obey(): void {
    const core = binding();
    for (;;) {
      let words = core.words();
      const end = HEAD + words[0]!;
      const hasMore = words[1] === 1;
      for (let at = HEAD; at < end; words = core.words()) {
        const command = words[at++]!;
        const id = words[at++]!;
        if (command === Command.start) this.calls.values[id]!.onStart();
        else if (command === Command.done) this.forget(id, true);
        else this.obeyRare(command, id, words.slice(at + 1, (at += 1 + words[at]!)));
      }
      if (!hasMore) return;
      words.set([Ask.continue, this.id]);
      core.exchange();
    }
  }

  private obeyRare(command: number, id: number, fields: Float64Array): void {
    if (command === Command.forget) return this.forget(id, false);
    if (command >= Message.claim) return this.link?.obey(command, id, fields);
    if (command === Command.lapsed) return this.host.lapse?.(id);
    if (command !== Command.lookahead) return this.calls.values[id]!.onCommand(command, fields);
    const batch = this.batches.values[id];
    if (!batch) return;
    batch.lookahead = fields[0]!;
    within(batch.context, batch.fill, batch);
  }

  private forget(id: number, succeeded: boolean): void {
    const call = this.calls.values[id]!;
    this.calls.remove(id);
    call.id = -1;
    if (succeeded) call.onDone();
    this.host.release?.(call.context!);
  }

  private get isIdle(): boolean {
    const hasWork = this.calls.size > 0 || this.batches.size > 0 || this.isScheduled;
    return !hasWork && !this.link;
  }

  /** Nothing is due. A batch's own limiter is freed as soon as the batch and its work are over. */
  private rest(): void {
    if (this.hasRested || (!this.isShared && this.batches.size > 0)) return;
    if (!this.isShared && this.isIdle) return this.close();
    this.hasRested = true;
    noteResting(this);
  }

  private close(): void {
    freeLimiter(this.id);
    this.id = -1;
    this.outbox = this.terms = undefined;
    this.hasRested = false;
    this.express.clear();
  }
}
