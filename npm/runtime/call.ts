import { internalError, type PacelineError } from "../api/errors.ts";
import type { EventDetail } from "../api/events.ts";
import type { AttemptRecord, Kind } from "../api/outcome.ts";
import type { RunningCall } from "../api/running.ts";
import type { Usage } from "../api/usage.ts";
import { discard, isResponse } from "../evidence/response.ts";
import type { Deadline, Ending, EventWriter, Handoff, Notice } from "../generated/wire.ts";
import * as activity from "./activity.ts";
import { Attempt, abortAttempt, callAt } from "./attempt.ts";
import { type Context, within } from "./context.ts";
import { Details } from "./details.ts";
import { errorAtEnd, timeoutError } from "./failures.ts";
import { onOver, recordAttempt, recordsOf } from "./history.ts";
import { type Judged, judgeError, judgeResponse } from "./judge.ts";
import { handOver, inside, invokeTracked, isTracked, rethrown, survivor } from "./lineage.ts";
import { idempotencyKeyOf, randomName } from "./names.ts";
import { heed } from "./notices.ts";
import { Offspring } from "./offspring.ts";
import type { Seat } from "./pool.ts";
import type { Ancestor, Origin, Runtime, Submission, Terms } from "./ports.ts";
import { sum } from "./usage.ts";

/** On every limiter. */
export let attemptsStarted = 0;

/** The JavaScript side of one call: it runs the attempts, and holds their results. */
export abstract class Call implements Judged {
  readonly runtime: Runtime;
  readonly terms: Terms;
  context: Context | undefined;
  id = -1;
  next: Submission | undefined = undefined;
  account: Submission["account"] = undefined;
  attempts = 0;
  result: unknown = undefined;
  rejected = false;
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

  records(): readonly AttemptRecord[] {
    return recordsOf(this);
  }

  get seat(): Seat | undefined {
    return this.someDetails?.seat;
  }

  get usage(): Usage | undefined {
    return this.someDetails?.usage;
  }

  addUsage(added: Usage, model: string): void {
    const [details, offspring] = [this.details(), this.offspring()];
    details.usage = sum(details.usage, added);
    offspring.usage = sum(offspring.usage, added);
    offspring.model = model;
    callAt(this.ancestor)?.addUsage(added, model);
  }

  idempotencyKey(): string {
    return (this.details().key ??= idempotencyKeyOf(this.names()));
  }

  shownKey(): RunningCall["key"] {
    return callAt(this.ancestor)?.shownKey();
  }

  emit(detail: EventDetail): void {
    activity.emit(this, detail);
  }

  // What the call tells the core.

  events(): EventWriter | undefined {
    return this.id < 0 ? undefined : this.runtime.events();
  }

  /** The work is over, and its slot is free. */
  release(): void {
    if (this.isConcluded) onOver(this);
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
      if (notice.type === "expired") this.onExpire(notice.deadline);
      else heed(this, notice);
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
    if (this.details().records.length < this.attempts) recordAttempt(this, "permanent");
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

  place(): number | undefined {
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
    recordAttempt(this, kind);
    if (attempt) abortAttempt(attempt, error);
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
    const error = errorAtEnd(this, ending);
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
      if (!this.terms.request || this.rejected) onOver(this);
      if (this.kind === "ok") this.runtime.troubles?.onSuccess(activity.troubledScope(this));
      if (this.terms.listeners.length > 0) activity.emitOutcome(this);
      if (this.origin.ancestor) handOver(this, ending?.handoff, this.origin.submittedAfter);
      this.deliver(ending, stop);
      if (this.id < 0) this.onForgotten();
    } catch (cause) {
      this.onBroken(cause);
    }
  }
}
