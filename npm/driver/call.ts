import { PacelineError } from "../errors.ts";
import { type EventDetail, ignore, notify } from "../events.ts";
import { isResponse } from "../evidence.ts";
import type { AttemptRecord, Kind } from "../types.ts";
import { Attempt, abortAttempt, callOf } from "./attempt.ts";
import { obey } from "./commands.ts";
import { Details, successAfter } from "./details.ts";
import type { Driver } from "./driver.ts";
import { timeoutError } from "./faults.ts";
import { type GivenUp, givenUpCount, wasTurnedAway } from "./given-up.ts";
import { type Context, running, within } from "./host.ts";
import { judgeError, judgeResponse, judgeValue } from "./judge.ts";
import { idempotencyKeyOf, randomName } from "./names.ts";
import type { Terms } from "./terms.ts";
import { type Deadline, Tell } from "./wire.ts";

let lastEventId = 0;

/** The JavaScript side of one call: it runs the attempts, and holds their results. */
export abstract class Call {
  readonly driver: Driver;
  readonly terms: Terms;
  readonly context: Context | undefined;
  /** In the core, while it knows of the call. */
  id = -1;
  /** Among the calls that use the allowance. */
  next: Call | undefined = undefined;
  attempts = 0;
  /** The value or the error of the last attempt, and in the end of the call. */
  result: unknown = undefined;
  rejected = false;
  kind: Kind = "ok";
  givenUpAtStart = 0;
  someDetails: Details | undefined = undefined;
  /** The attempt whose result is still wanted. */
  private attempt: Attempt | undefined = undefined;
  private startedAt = 0;

  constructor(driver: Driver, terms: Terms, context: Context | undefined) {
    this.driver = driver;
    this.terms = terms;
    this.context = context;
  }

  abstract invoke(attempt: Attempt): unknown;

  /** Hands over the result. `stop` is set when calls like this one should no longer start. */
  protected abstract deliver(stop: PacelineError | undefined, givenUp: GivenUp | undefined): void;

  get isAttempting(): boolean {
    return this.attempt !== undefined;
  }

  /** Whether `attempt` is still at work, wanted or not. */
  isRunning(attempt: Attempt): boolean {
    return (this.attempt ?? this.someDetails?.unsettled) === attempt && this.id >= 0;
  }

  details(): Details {
    return (this.someDetails ??= new Details());
  }

  /** A call that has just succeeded gets its last record here, as most are never asked for one. */
  records(): readonly AttemptRecord[] {
    const records = this.someDetails?.records;
    if (records?.length === this.attempts) return records;
    if (this.attempts === 0) return [];
    const success = successAfter(this.driver.clock.now - this.startedAt);
    return records ? [...records, ...success] : success;
  }

  idempotencyKey(): string {
    return (this.details().key ??= idempotencyKeyOf(this.names()));
  }

  emit(detail: EventDetail): void {
    const { listeners, request, scope = "" } = this.terms;
    if (listeners.length === 0) return;
    const callId = (this.details().eventId ??= ++lastEventId);
    const lane = request ? ("request" as const) : ("task" as const);
    const event = { ...detail, callId, lane, scope, index: this.place(), attempt: this.attempts };
    for (const listener of listeners) notify(listener, event);
  }

  // What the call tells the core.

  tell(event: number, fields?: readonly number[]): void {
    if (this.id < 0) return;
    // First, because it gives a call that started under the allowance its id.
    this.driver.events();
    this.driver.tell(event, this.id, fields);
  }

  /** The work is over, and its slot is free. */
  release(): void {
    this.tell(Tell.release, [Math.random()]);
  }

  /** As `release`, but an attempt that was interrupted keeps the slot until it settles. */
  endLingering(): void {
    if (!this.someDetails?.unsettled) this.release();
  }

  /** Makes no more attempts, but lets a running one finish. */
  withdraw(reason: unknown): void {
    this.details().cancelled ??= { reason, isAbort: false };
    this.tell(Tell.withdraw);
  }

  abort(reason: unknown): void {
    this.details().cancelled = { reason, isAbort: true };
    this.tell(Tell.abort);
    if (this.attempt) this.interrupt(reason, "permanent");
  }

  /** Its host has gone, so nothing of the call's own may be touched. */
  drop(reason: unknown): void {
    this.details().cancelled = { reason, isAbort: true };
    this.tell(Tell.drop);
  }

  // What the core tells the call.

  onStart(): void {
    within(this.context, this.start, this);
  }

  onDone(): void {
    const needsContext = this.terms.listeners.length > 0 || this.driver.host.isRemote;
    if (needsContext) within(this.context, this.conclude, this);
    else this.conclude();
  }

  onCommand(command: number, fields: Float64Array): void {
    within(this.context, () => obey(this, command, fields), this);
  }

  onRetry(): void {}

  onExpire(deadline: Deadline): void {
    if (this.details().records.length === this.attempts) return;
    // On Workers an attempt can settle while its expiry is on the way to its request.
    if (!this.attempt) this.onLate(this.result, this.rejected);
    this.interrupt(timeoutError(this.terms, deadline), "transient");
  }

  // An attempt, from its start to its result.

  start(): void {
    // It was cancelled after the core had chosen it.
    if (this.someDetails?.cancelled) return this.tell(Tell.drop);
    if (this.attempts > 0) this.discardResult();
    const attempt = (this.attempt = new Attempt(this, ++this.attempts));
    const { driver, terms } = this;
    this.startedAt = driver.clock.now;
    this.givenUpAtStart = givenUpCount;
    if (terms.listeners.length > 0) this.emit({ type: "attempt" });
    try {
      const isTracked = running && !terms.request && (driver.isShared || terms.parent);
      const work = isTracked ? invokeTracked(attempt) : this.invoke(attempt);
      Promise.resolve(work).then(this.onValue.bind(this), this.onError.bind(this));
    } catch (error) {
      this.onError(error);
    }
  }

  /** Takes an attempt's result, unless it comes too late. */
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

  record(kind: Kind, status?: number): AttemptRecord {
    const durationMs = Math.round(this.driver.clock.read() - this.startedAt);
    const record: AttemptRecord = { kind, durationMs };
    if (status !== undefined) record.status = status;
    if (this.rejected) record.error = this.result;
    this.details().records.push(record);
    return record;
  }

  fail(error: unknown): void {
    this.result = error;
    this.rejected = true;
  }

  conclude(stop?: PacelineError, givenUp?: GivenUp): void {
    if (this.terms.listeners.length > 0) {
      const { kind, rejected, result } = this;
      const code = rejected && result instanceof PacelineError ? result.code : undefined;
      this.emit({ type: "outcome", status: rejected ? "rejected" : "fulfilled", kind, code });
    }
    const { parent } = this.terms;
    if (parent?.call.isRunning(parent.attempt)) parent.call.details().noteChild(givenUp);
    this.deliver(stop, givenUp);
  }

  /** What the idempotency key is made from. */
  protected names(): string[] {
    return [randomName()];
  }

  protected place(): number | undefined {
    return undefined;
  }

  /** The call is as good as done, and others are competing for its slot. */
  protected onSuccess(): void {}

  protected onLate(result: unknown, rejected: boolean): void {
    if (!rejected) this.emit({ type: "late", value: result });
  }

  private onValue(value: unknown): void {
    if (this.attempt && isResponse(value)) return judgeResponse(this, value);
    if (this.attempt && wasTurnedAway(this)) return judgeValue(this, value);
    if (!this.settle(value, false)) return;
    this.driver.succeed(this);
    if (this.driver.express.allowance < 0) this.onSuccess();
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

  /** An answer that is passed over must not keep its connection. */
  private discardResult(): void {
    if (isResponse(this.result)) this.result.body?.cancel?.().catch(ignore);
    const details = this.details();
    details.status = details.inner = details.childFailure = details.lastChild = undefined;
  }
}

/** Runs the attempt so that whatever it submits through a limiter can find it. */
function invokeTracked(attempt: Attempt): unknown {
  let outer = running!.getStore();
  // Attempts that are over are left out, or a task that submits its successor would keep them all.
  while (outer && !callOf(outer).isRunning(outer)) outer = callOf(outer).someDetails?.outer;
  if (outer) callOf(attempt).details().outer = outer;
  return running!.run(attempt, invoke, attempt);
}

function invoke(attempt: Attempt): unknown {
  return callOf(attempt).invoke(attempt);
}
