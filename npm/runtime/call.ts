import { internalError, type PacelineError } from "../api/errors.ts";
import { type EventDetail, notify } from "../api/events.ts";
import type { AttemptRecord, Kind } from "../api/outcome.ts";
import type { RunningCall } from "../api/running.ts";
import type { Usage } from "../api/usage.ts";
import { discard, isResponse } from "../evidence/response.ts";
import type { Deadline, Ending, EventWriter, Handoff, Notice } from "../generated/wire.ts";
import { onBalance, warnIfUncounted } from "./account.ts";
import * as activity from "./activity.ts";
import { Attempt, abortAttempt, callOf } from "./attempt.ts";
import { type Context, within } from "./context.ts";
import { Details, successAfter } from "./details.ts";
import { errorOf, timeoutError } from "./failures.ts";
import { type Judged, judgeError, judgeResponse } from "./judge.ts";
import { handOver, inside, invokeTracked, isTracked, rethrown, survivor } from "./lineage.ts";
import { idempotencyKeyOf, randomName } from "./names.ts";
import { eventOf } from "./notices.ts";
import { Offspring } from "./offspring.ts";
import type { Seat } from "./pool.ts";
import type { Ancestor, Origin, Runtime, Submission, Terms } from "./ports.ts";
import { parentOf } from "./running.ts";
import { shownScope } from "./shown.ts";
import { InnerTime } from "./timesheet.ts";
import { sum } from "./usage.ts";

/** On every limiter. */
export let attemptsStarted = 0;

/** The JavaScript side of one call: it runs the attempts, and holds their results. */
export abstract class Call implements activity.Active, Judged {
  readonly runtime: Runtime;
  readonly terms: Terms;
  context: Context | undefined;
  id = -1;
  next: Submission | undefined = undefined;
  account: Submission["account"] = undefined;
  attempts = 0;
  /** The value or the error of the last attempt, and in the end of the call. */
  result: unknown = undefined;
  rejected = false;
  /** Set once the call has its result. */
  kind: Kind = "ok";
  isConcluded = false;
  protected origin: Origin;
  someDetails: Details | undefined = undefined;
  /** The attempt whose result is still wanted. */
  private attempt: Attempt | undefined = undefined;
  startedAt = 0;
  private startedAs = 0;
  isAtWork = false;

  constructor(runtime: Runtime, terms: Terms, context: Context | undefined, origin: Origin) {
    this.context = context;
    this.origin = origin;
    this.runtime = runtime;
    this.terms = terms;
  }

  abstract invoke(attempt: Attempt): unknown;

  /** Hands over the result. `stop` is set when calls like this one are in vain for now. */
  protected abstract deliver(ending: Ending | undefined, stop: PacelineError | undefined): void;

  get ancestor(): Ancestor | undefined {
    return this.origin.ancestor;
  }

  get lane(): "task" | "request" {
    return this.terms.request ? "request" : "task";
  }

  get isAttempting(): boolean {
    return this.attempt !== undefined;
  }

  isRunning(attempt: object): boolean {
    return (this.attempt ?? this.someDetails?.unsettled) === attempt && this.id >= 0;
  }

  offspring(): Offspring {
    return (this.details().offspring ??= new Offspring());
  }

  /** A call that has just succeeded gets its last record here, as most are never asked for one. */
  records(): readonly AttemptRecord[] {
    const records = this.someDetails?.records;
    if (records?.length === this.attempts) return records;
    if (this.attempts === 0) return [];
    const success = successAfter(this.runtime.clock.now - this.startedAt);
    if (!records) return success;
    const member = this.someDetails!.servedBy;
    return [...records, member ? { ...success[0]!, member } : success[0]!];
  }

  get seat(): Seat | undefined {
    return this.someDetails?.seat;
  }

  onServedBy(name: string): void {
    this.details().servedBy = name;
    if (this.terms.request && this.terms.parent) callOf(this.terms.parent).onServedBy(name);
  }

  get usage(): Usage | undefined {
    return this.someDetails?.usage;
  }

  addUsage(added: Usage, model: string): void {
    const [details, offspring, { ancestor }] = [this.details(), this.offspring(), this];
    details.usage = sum(details.usage, added);
    offspring.usage = sum(offspring.usage, added);
    offspring.model = model;
    if (ancestor instanceof Attempt) callOf(ancestor).addUsage(added, model);
  }

  idempotencyKey(): string {
    return (this.details().key ??= idempotencyKeyOf(this.names()));
  }

  // What it shows of itself.

  shownKey(): RunningCall["key"] {
    return parentOf(this)?.shownKey();
  }

  innerTime(): InnerTime {
    return (this.details().inner ??= new InnerTime(this.runtime.clock));
  }

  ownMs(now: number): number {
    return activity.ownMs(this, now);
  }

  asRunning(now: number): RunningCall | undefined {
    return activity.asRunning(this, now);
  }

  emit(detail: EventDetail): void {
    const { listeners } = this.terms;
    const isRoutine = detail.type === "attempt" && this.attempts < 2;
    if (listeners.every((listener) => isRoutine && listener.skipsRoutine)) return;
    const identity = activity.identityOf(this);
    const member = this.seat && { member: identity.scope };
    const place = { index: this.place(), attempt: this.attempts };
    // Spreading objects of so many shapes costs several times as much.
    const event = Object.assign({}, detail, identity, member, place);
    for (const listener of listeners) notify(listener, event);
  }

  // What the call tells the core.

  events(): EventWriter | undefined {
    return this.id < 0 ? undefined : this.runtime.events();
  }

  /** The work is over, and its slot is free. */
  release(): void {
    if (this.isConcluded) activity.onOver(this);
    this.events()?.release(this.id, Math.random());
  }

  /** As `release`, but an attempt that was interrupted keeps the slot until it settles. */
  endDraining(): void {
    if (!this.someDetails?.unsettled) this.release();
  }

  /** Makes no more attempts, but lets a running one finish. */
  withdraw(reason: unknown): void {
    this.details().cancelled ??= { reason, isAbort: false };
    this.events()?.withdraw(this.id);
  }

  abort(reason: unknown): void {
    this.details().cancelled = { reason, isAbort: true };
    this.events()?.abort(this.id);
    if (this.attempt) this.interrupt(reason, "permanent");
  }

  private drop(): void {
    this.events()?.drop(this.id);
  }

  // What the driver tells the call.

  onSubmitted(): void {
    if (this.origin.ancestor || this.terms.listeners.length > 0) activity.onSubmitted(this);
  }

  start(): void {
    // It was cancelled after the core had chosen it.
    if (this.someDetails?.cancelled) return this.drop();
    if (this.attempts > 0) this.discardResult();
    const attempt = (this.attempt = new Attempt(this, ++this.attempts));
    this.startedAt = this.runtime.clock.now;
    this.startedAs = ++attemptsStarted;
    this.isAtWork = true;
    if (this.terms.listeners.length > 0) this.emit({ type: "attempt" });
    try {
      const work = isTracked(this, this.origin.standIn)
        ? invokeTracked(this, attempt)
        : this.invoke(attempt);
      Promise.resolve(work).then(this.onValue.bind(this), this.onError.bind(this));
    } catch (error) {
      this.onError(error);
    }
  }

  onDone(): void {
    const needsContext = this.terms.listeners.length > 0 || this.runtime.host.isRemote;
    if (needsContext) within(this.context, this.conclude, this);
    else this.conclude();
  }

  /** A timer or a socket keeps the attempt that made it, which must not keep the round before. */
  onForgotten(): void {
    if (!this.isConcluded || this.runtime.host.isRemote) return;
    this.context = undefined;
    if (this.origin.ancestor || this.terms.parent) this.leaveAncestors();
  }

  onFinish(ending: Ending): void {
    this.inContext(() => this.end(ending));
  }

  onNotice(notice: Notice): void {
    this.inContext(() => {
      if (notice.type === "expired") return this.onExpire(notice.deadline);
      if (notice.type === "balance") return onBalance(this, notice.balance);
      if (notice.type === "routed") return this.onRouted(notice.member);
      if (notice.type === "judged") this.record(notice.kind, notice.status, notice.wait);
      if (notice.type === "judged" && notice.isOwn)
        activity.noteFailure(this, this.records().at(-1)!);
      if (notice.type === "retry") this.details().records.at(-1)!.waitMs = notice.delay;
      const event = eventOf(notice, this.details().records.at(-1), this.runtime.options);
      if (event) this.emit(event);
      if (event && notice.type === "notIdempotent") activity.warnIfUnheard(this.terms, event);
      if (notice.type === "retry") this.onRetry();
    });
  }

  onLapse(reason: PacelineError): void {
    this.details().cancelled = { reason, isAbort: true };
    this.drop();
  }

  onOrphaned(error: PacelineError): void {
    this.inContext(() => {
      const { attempts, attempt, rejected, result, someDetails } = this;
      const isUnjudged = !attempt && (someDetails?.records.length ?? 0) < attempts;
      const isDone =
        isUnjudged && !rejected && !isResponse(result) && !someDetails?.offspring?.hasFailed;
      if (isDone || this.isConcluded) this.conclude();
      else this.onBroken(error);
    });
  }

  onBroken(cause: unknown): void {
    if (this.isConcluded) return this.onUndeliverable(internalError(cause));
    const error = internalError(cause);
    // Unless the core has gone too, a running attempt keeps its slot until it settles.
    if (this.attempt) this.abort(error);
    else this.onLapse(error);
    this.fail(error);
    if (this.details().records.length < this.attempts) this.record("permanent");
    this.kind = "permanent";
    this.conclude();
  }

  // An attempt's result.

  /** Takes it, unless it comes too late. */
  settle(result: unknown, rejected: boolean): boolean {
    if (this.attempt) {
      this.attempt = undefined;
      this.result = result;
      this.rejected = rejected;
      return true;
    }
    this.details().unsettled = undefined;
    this.onLate(result, rejected);
    this.release();
    return false;
  }

  rethrown(sources: readonly object[]): Handoff | undefined {
    return rethrown(this, this.origin.standIn, sources, this.startedAs);
  }

  wasRedirected(_errors: readonly object[]): boolean {
    return false;
  }

  onBehalf<Result>(action: () => Result): Result {
    return this.attempt && isTracked(this, this.origin.standIn)
      ? inside(this.attempt, action)
      : action();
  }

  // What each sort of call may change.

  /** What the idempotency key is made from. */
  protected names(): string[] {
    return [randomName()];
  }

  protected place(): number | undefined {
    return undefined;
  }

  /** The call is as good as done, and others are competing for its slot. */
  protected onSuccess(): void {}

  protected onRetry(): void {}

  protected leaveAncestors(): void {
    this.origin = { ...this.origin, ancestor: survivor(this.ancestor) };
    this.terms.parent = undefined;
  }

  protected onExpire(deadline: Deadline): void {
    if (this.details().records.length === this.attempts) return;
    // On Workers an attempt can settle while its expiry is on the way to its request.
    if (!this.attempt) this.onLate(this.result, this.rejected);
    this.interrupt(timeoutError(this.terms, deadline), "transient");
  }

  protected onLate(result: unknown, rejected: boolean): void {
    if (!rejected) this.emit({ type: "late", value: result });
  }

  /** A last change to a result that the core has given up on. */
  protected onGivenUp(_handoff: Handoff): void {}

  /** Something broke during or after `deliver`. */
  protected abstract onUndeliverable(error: PacelineError): void;

  details(): Details {
    return (this.someDetails ??= new Details());
  }

  private onRouted(id: number): void {
    const seat = (this.details().seat = this.runtime.pool?.at(id));
    if (seat) this.onServedBy(shownScope(seat.name));
  }

  private inContext(action: () => void): void {
    const guarded = () => {
      try {
        action();
      } catch (cause) {
        this.onBroken(cause);
      }
    };
    within(this.context, guarded, this);
  }

  private onValue(value: unknown): void {
    const stall = this.attempt && this.someDetails?.offspring?.stall;
    if (stall) return this.onError(stall);
    if (this.attempt && isResponse(value)) return judgeResponse(this, value);
    if (!this.settle(value, false)) return;
    this.runtime.succeed(this);
    if (this.runtime.isContested) this.onSuccess();
  }

  private onError(error: unknown): void {
    judgeError(this, error);
  }

  /** Ends the attempt with `error`. Its own result will be late. */
  private interrupt(error: unknown, kind: Kind): void {
    const attempt = (this.details().unsettled = this.attempt);
    this.attempt = undefined;
    this.fail(error);
    this.record(kind);
    if (attempt) abortAttempt(attempt, error);
  }

  private record(kind: Kind, status?: number, waitMs?: number): void {
    const durationMs = Math.round(this.runtime.clock.read() - this.startedAt);
    const record: AttemptRecord = { kind, durationMs };
    if (status !== undefined) record.status = status;
    if (this.rejected) record.error = this.result;
    if (waitMs !== undefined) record.waitMs = waitMs;
    if (this.someDetails?.servedBy) record.member = this.someDetails.servedBy;
    this.details().records.push(record);
    if (kind !== "ok") activity.endWork(this, false);
  }

  private discardResult(): void {
    discard(this.result);
    this.details().offspring = this.details().inner = undefined;
  }

  private fail(error: unknown): void {
    this.result = error;
    this.rejected = true;
  }

  private end(ending: Ending): void {
    if (this.isConcluded) return;
    const { failure, handoff } = ending;
    this.kind = handoff.kind;
    if (failure?.code === "cancelled") return this.endCancelled();
    const reason = failure ?? handoff.stop;
    const badPrice = this.account?.tills.find((till) => till.error)?.error;
    const causes = { storeUnavailable: this.runtime.link?.lastError, badPrice };
    const cause = reason && reason.code in causes ? causes[reason.code as "badPrice"] : this.result;
    const error = reason && errorOf(reason, this.terms, cause);
    if (failure) this.fail(error);
    if (handoff.kind !== "ok") this.onGivenUp(handoff);
    this.conclude(ending, handoff.stop && error);
  }

  /** A call that is only withdrawn keeps the result of its last attempt. */
  private endCancelled(): void {
    const { cancelled, records } = this.details();
    if (cancelled!.isAbort || records.length === 0) this.fail(cancelled!.reason);
    else this.kind = records.at(-1)!.kind;
    this.conclude();
  }

  private conclude(ending?: Ending, stop?: PacelineError): void {
    if (this.isConcluded) return;
    this.isConcluded = true;
    try {
      if (!this.terms.request || this.rejected) activity.onOver(this);
      if (this.kind === "ok") this.runtime.troubles?.onSuccess(activity.troubledScope(this));
      if (this.terms.listeners.length > 0) this.emitOutcome();
      if (this.origin.ancestor) handOver(this, ending?.handoff, this.origin.submittedAfter);
      this.deliver(ending, stop);
      if (this.id < 0) this.onForgotten();
    } catch (cause) {
      this.onBroken(cause);
    }
  }

  private emitOutcome(): void {
    if (this.kind === "ok") warnIfUncounted(this);
    if (activity.hasOnEvent(this.terms)) this.emit(activity.outcomeEventOf(this));
  }
}
