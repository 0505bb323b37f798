// The runtime carries out the core's decisions: it runs attempts, keeps the timer, and holds the
// promises. This file has the interfaces through which its parts, and the folders above it, see
// each other. Only `limiter.ts` knows the driver itself.

import type { Stored } from "../api/checkpoint.ts";
import type { PacelineError } from "../api/errors.ts";
import type { EventDetail, Listener } from "../api/events.ts";
import type { Kind } from "../api/outcome.ts";
import type { Report } from "../api/report.ts";
import type { RunningCall } from "../api/running.ts";
import type { Stats } from "../api/stats.ts";
import type { Call, CallOptions, Fetch, LimiterOptions, Store, Task } from "../api/types.ts";
import type { Budget, Usage } from "../api/usage.ts";
import type * as wire from "../generated/wire.ts";
import type { Clock } from "./clock.ts";
import type { Context } from "./context.ts";
import type { Details } from "./details.ts";
import type { Offspring } from "./offspring.ts";
import type { Pool, Seat } from "./pool.ts";
import type { Timesheet } from "./timesheet.ts";

/** Puts the user's `price` on the calls that one budget covers. */
export interface Till {
  /** In the core. */
  readonly number: number;
  readonly budget: Budget | undefined;
  readonly isOfBatch: boolean;
  readonly spent: number;
  /** Why a price could not be put on what a call had used. */
  readonly error: TypeError | undefined;
  hasWarnedOfUsage: boolean;
  /** The worst case of a call. Throws if `price` fails. */
  quote(call: Submission): Pick<wire.Quote, "isPriced" | "input" | "output">;
  charge(reading: wire.UsageReading, model: string): wire.Charge;
  onBalance(balance: wire.Balance): void;
}

/** The budgets that cover a call, and the number that they know it by. */
export interface Account {
  readonly serial: number;
  readonly tills: Till[];
}

/** The scopes that have failed, and have served nothing since. */
export interface Troubles {
  onFailure(scope: string | undefined, reason: () => string, isObserved: boolean): void;
  onSuccess(scope: string | undefined): void;
  reason(): string | undefined;
}

/** One limiter, as its calls and batches see it. */
export interface Runtime {
  /** False for the limiter of a single batch, which nothing else can reach. */
  readonly isShared: boolean;
  readonly isClosed: boolean;
  /** Calls that were made before any close, and have yet to be submitted. */
  preparing?: Set<Block>;
  readonly options: LimiterOptions;
  readonly defaults: Terms;
  readonly clock: Clock;
  readonly host: Host;
  readonly lanes: Lanes;
  readonly link: StoreLink | undefined;
  readonly till: Till;
  readonly pool: Pool | undefined;
  readonly timesheets: Record<"task" | "request", Timesheet>;
  /** Made at the first failure. */
  troubles: Troubles | undefined;
  /** As of the last step: a slot that comes free goes to someone else, unless it is asked for. */
  readonly isContested: boolean;
  /** The tasks that have lately succeeded within their turn, one after another. */
  readonly streak: number;
  /** Where to write events. Every live call has its id by then, and a step follows in a microtask. */
  events(): wire.EventWriter;
  /** Tells the core the terms of the calls to come. Throws what `perScope` does. */
  order(terms: Terms): void;
  submit(call: Submission): void;
  /** The attempt gave a plain value. */
  succeed(call: Submission): void;
  openBatch(batch: Feeder, facts: wire.BatchFacts): number;
  closeBatch(id: number): void;
  /** Has the batch told when the commands at hand are done. False if there are none at hand. */
  afterCommands(batch: Feeder): boolean;
  stats(scope?: string): Stats;
  running(batch?: number): RunningCall[];
  report(): Report;
}

/** The ways to submit a call. `through` is the attempt whose `run` or `fetch` was used. */
export interface Lanes {
  run<Result>(
    runtime: Runtime,
    task: Task<Result>,
    options: CallOptions | undefined,
    through?: Call,
  ): Promise<Result>;
  step<Result>(
    attempt: Call,
    name: string,
    task: Task<Result>,
    options: CallOptions | undefined,
  ): Promise<Result>;
  fetch(runtime: Runtime, args: Parameters<Fetch>, through?: Call): Promise<Response>;
  /** The global `fetch` when the limiter was made, in case the limiter's own has replaced it. */
  readonly earlierFetch: typeof fetch;
}

/** A call's options with every default filled in. Calls that are alike share one. */
export interface Terms {
  timeout: number;
  /** Set on the batch or the call, and not by the limiter or by default. */
  isTimeoutOwn: boolean;
  totalTimeout: number;
  idleTimeout: number | undefined;
  maxAttempts: number;
  idempotent: boolean | undefined;
  isIdempotentOwn: boolean;
  verdict: CallOptions["verdict"];
  scope: string | undefined;
  cost: number | undefined;
  priority: number;
  tenant: string | undefined;
  affinity: string | undefined;
  /** Those of the limiter, the batch and the call all count. */
  signals: readonly AbortSignal[];
  /** `skipsRoutine`: it has no use for first attempts and outcomes, so those need not be made. */
  listeners: readonly (Listener & { skipsRoutine?: boolean })[];
  /** The attempt on the same limiter that waits for the call. */
  parent: Call | undefined;
  batch: number | undefined;
  /** Of its batch's own budget. */
  till: Till | undefined;
  /** The slot is kept after the outcome, until `release`. */
  drains: boolean;
  /** Someone will read how long its attempts took. */
  keepsRecords: boolean;
  request: RequestFacts | undefined;
  /** What the `with` blocks that it was submitted in have set. */
  ambient: readonly Setting[] | undefined;
}

/** One `limiter.with`, or some work that has begun. */
export interface Block {
  readonly runtime: Runtime;
  isLeft: boolean;
}

/** One option of a block. */
export interface Setting {
  readonly block: Block;
  readonly name: keyof CallOptions | "begun";
  readonly value: unknown;
}

export interface RequestFacts extends wire.RequestFacts {
  hasBody: boolean;
  /** It may go to any member of the pool. */
  isPooled?: boolean;
  estimate: wire.Estimate;
}

/** What a call was submitted inside: an attempt, or where that is not known, a stand-in for many. */
export type Ancestor = Call | StandIn;

export interface StandIn {
  /** Its batch has ended. */
  readonly isOver?: boolean;
  readonly offspring: Offspring;
  readonly ancestor: Ancestor | undefined;
}

/** Where calls are submitted from. The items of a batch share one. */
export interface Origin {
  readonly ancestor: Ancestor | undefined;
  /** `attemptsStarted` at the time. */
  readonly submittedAfter: number;
  /** Stands for the calls' attempts while those are not tracked. */
  readonly standIn?: StandIn | undefined;
}

/** A call, as its driver and its relatives see it. None of the `on` methods throws. */
export interface Submission {
  readonly runtime: Runtime;
  readonly terms: Terms;
  readonly context: Context | undefined;
  readonly ancestor: Ancestor | undefined;
  readonly attempts: number;
  readonly lane: "task" | "request";
  /** The value or the error of the last attempt, and in the end of the call. */
  readonly result: unknown;
  readonly rejected: boolean;
  /** Set once the call has its result. */
  readonly kind: Kind;
  readonly isConcluded: boolean;
  readonly startedAt: number;
  /** Its attempt's time has yet to be entered in the timesheet. */
  isAtWork: boolean;
  readonly someDetails: Details | undefined;
  details(): Details;
  /** The member of the pool that has its latest attempt. */
  readonly seat: Seat | undefined;
  /** In the core, while it knows of the call. */
  id: number;
  account: Account | undefined;
  /** Among the calls on the fast path. */
  next: Submission | undefined;
  /** Whether `attempt` is still at work, wanted or not. */
  isRunning(attempt: Call): boolean;
  offspring(): Offspring;
  /** Counts it for this call and those above it. */
  addUsage(added: Usage, model: string): void;
  idempotencyKey(): string;
  /** Where its steps are kept between runs, if anywhere. */
  stepKeeper?(): StepKeeper | undefined;
  /** Adds an item to its batch, if `attempt` succeeds. */
  add?(attempt: Call, item: unknown): void;
  /** The key of the item that it is, or is inside, as it may be shown. */
  shownKey(): RunningCall["key"];
  /** Its place in its batch. */
  place(): number | undefined;
  emit(detail: EventDetail): void;
  /** Where to write an event about it, after which its `id` is good. None once it is forgotten. */
  events(): wire.EventWriter | undefined;
  /** In the current async context, which has to be its own. */
  start(): void;
  onDone(): void;
  /** The core has let go of it. */
  onForgotten(): void;
  onFinish(ending: wire.Ending): void;
  onNotice(notice: wire.Notice): void;
  /** Its host has gone, so nothing of the call's own may be touched. */
  onLapse(error: PacelineError): void;
  /** Its limiter's `close` has timed out. The items of a batch hear of that from the batch. */
  onClosed?(aborted: AbortSignal): void;
  /** The core has lost track of it. */
  onOrphaned(error: PacelineError): void;
  /** Something has gone wrong in paceline itself while handling it. */
  onBroken(cause: unknown): void;
}

/** The place in a checkpoint of one step, or of the item above it. Its promises never reject. */
export interface StepKeeper {
  /** Of the item. A value that was stored under another is not read. */
  readonly stamp: string;
  within(name: string): StepKeeper;
  read(): Promise<Stored | undefined>;
  write(value: unknown): Promise<void>;
  /** Keeps the checkpoint open until the matching `release`. */
  hold(): void;
  release(): void;
}

/** A batch, as its driver sees it. None of these throws. */
export interface Feeder {
  readonly context: Context | undefined;
  /** Among the batches that wait for the commands at hand to be done. */
  next: Feeder | undefined;
  fill(): void;
  onCommandsDone(): void;
  onLookahead(items: number | undefined): void;
  onScout(distance: number): void;
  onMix(): void;
  /** Its limiter's `close` has timed out. */
  onClosed(error: PacelineError): void;
  /** The core will say no more of it. */
  onDropped(error: PacelineError): void;
}

/** How a driver keeps time and gets back to its submitters, which Workers do differently. */
export interface Host {
  /** A context can be entered only from its own turn, so even a result has to be sent there. */
  readonly isRemote: boolean;
  context(): Context | undefined;
  /** The next step is due at `due`, or never. */
  wakeAt(due: number): void;
  /** A call or a batch of this context has begun or ended. */
  retain?(context: Context): void;
  release?(context: Context): void;
  /** Ends a lease, and gives a test for the contexts that it stood for. */
  lapse?(lease: number): (context: Context | undefined) => boolean;
}

/** A driver, as its host and its link to a store see it. */
export interface Stepper extends Pick<Runtime, "clock" | "options" | "events"> {
  /** The time that the core asked to be woken at has come. */
  wake(): void;
  /** Events belong to calls, so this goes to any that has a listener. False if there is no call. */
  emit(detail: EventDetail): boolean;
}

export interface LinkedStore extends Store {
  link(driver: Stepper): StoreLink;
}

export interface StoreLink {
  /** Why the store is not answering, if it has said. */
  readonly lastError: Error | undefined;
  onMessage(message: wire.Message): void;
  /** Its limiter has left the core, so replies that are on their way are for nobody. */
  close(): void;
  /** Closes for good, and resolves once the store has heard the last request or is too slow to. */
  leave(): Promise<void>;
}
