import { binding } from "../binding.ts";
import type { limitedFetch } from "../fetch/request.ts";
import type { run } from "../run.ts";
import type { LimiterOptions, StoreLink } from "../types.ts";
import type { Call } from "./call.ts";
import { Clock } from "./clock.ts";
import { type Context, type Host, LocalHost } from "./host.ts";
import { Ids } from "./ids.ts";
import { Outbox } from "./outbox.ts";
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

const limiters = new Ids<true>();
const resolved = Promise.resolve();
let collector: FinalizationRegistry<number> | undefined;

function free(id: number): void {
  const words = binding().words();
  words[0] = Ask.free;
  words[1] = id;
  binding().exchange();
  limiters.remove(id);
}

/** Runs one limiter of the core: gathers its events, crosses once a turn, and obeys the commands. */
export class Driver {
  /** False for the limiter of a single batch, which nothing else can reach. */
  readonly isShared: boolean;
  readonly lanes: Lanes;
  readonly calls = new Ids<Call>();
  readonly batches = new Ids<Feeder>();
  readonly clock = new Clock();
  /** Tasks and requests that the core has yet to hear of. */
  readonly unsent: [number, number] = [0, 0];
  options: LimiterOptions;
  defaults: Terms;
  paused = false;
  /** In the core, where it exists from its first step. */
  id = -1;
  link: StoreLink | undefined = undefined;
  private outbox: Outbox | undefined = undefined;
  private order: Terms | undefined = undefined;
  private isScheduled = false;
  private isCollectable = false;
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
    for (const batch of this.batches.values) if (batch) refill(batch);
  }

  setPaused(paused: boolean): void {
    this.paused = paused;
    if (this.outbox) this.tell(Tell.setPaused, 0, [Number(paused)]);
  }

  submit(call: Call): void {
    const events = this.events();
    if (call.terms !== this.order) events.order((this.order = call.terms));
    events.put(Tell.submit, (call.id = this.calls.add(call)));
    this.unsent[call.terms.request ? 1 : 0]++;
    this.host.retain?.(call.context!);
  }

  tell(event: number, id: number, fields?: readonly number[]): void {
    const events = this.events();
    events.put(event, id);
    if (fields) events.append(fields);
  }

  /** Where to write events. A step follows in a microtask. */
  events(): Outbox {
    const outbox = this.outbox ?? this.open();
    this.schedule();
    return outbox;
  }

  closeBatch(id: number): void {
    this.batches.remove(id);
    this.schedule();
  }

  /** Never runs inside another step, whose commands it would overwrite. */
  readonly step = (): void => {
    if (!this.outbox) return;
    const core = binding();
    if (this.id < 0) this.id = limiters.add(true);
    const count = this.outbox.unload(HEAD);
    this.unsent[0] = this.unsent[1] = 0;
    const now = this.clock.read();
    const words = core.words();
    words[0] = Ask.step;
    words[1] = this.id;
    words[2] = now;
    words[3] = count;
    core.exchange();
    const due = core.words()[2]!;
    this.obey();
    if (due <= now) return this.schedule();
    // The step that is already on its way will know better.
    if (this.isScheduled && due < Infinity) return;
    this.host.wakeAt(due);
    if (due === Infinity) this.rest();
  };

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
    void resolved.then(this.scheduledStep);
  }

  private readonly scheduledStep = (): void => {
    this.isScheduled = false;
    this.step();
  };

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
    refill(batch);
  }

  private forget(id: number, succeeded: boolean): void {
    const call = this.calls.values[id]!;
    this.calls.remove(id);
    call.id = -1;
    if (succeeded) call.onDone();
    this.host.release?.(call.context!);
  }

  /** Nothing is due. A batch's own limiter is freed now, and any other once it is unreachable. */
  private rest(): void {
    if (this.isCollectable) return;
    if (!this.isShared && !this.link && this.calls.size === 0) {
      if (this.batches.size > 0 || this.isScheduled) return;
      free(this.id);
      this.id = -1;
      this.outbox = this.order = undefined;
    } else if (typeof FinalizationRegistry === "function") {
      this.isCollectable = true;
      (collector ??= new FinalizationRegistry(free)).register(this, this.id);
    }
  }
}

function refill(batch: Feeder): void {
  if (batch.context) batch.context.runInAsyncScope(batch.fill, batch);
  else batch.fill();
}
