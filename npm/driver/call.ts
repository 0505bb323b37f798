import { PacelineError } from "../errors.ts";
import { type EventDetail, ignore, notify } from "../events.ts";
import { isResponse } from "../evidence.ts";
import type { AttemptRecord, Kind } from "../types.ts";
import { Attempt, abortAttempt, callOf } from "./attempt.ts";
import type { Driver } from "./driver.ts";
import { faultError, timeoutError } from "./faults.ts";
import { type GivenUp, givenUpCount, remember } from "./given-up.ts";
import { type Context, running } from "./host.ts";
import { judgeError, judgeResponse } from "./judge.ts";
import { digest } from "./queries.ts";
import type { Terms } from "./terms.ts";
import { Command, DEADLINES, type Deadline, Fault, KINDS, optional, paceOf, Tell } from "./wire.ts";

/** What most calls never need, kept apart so that they are quick to make. */
class Details {
  records: AttemptRecord[] = [];
  /** Of the attempt that is being judged. */
  status: number | undefined;
  inner: GivenUp | undefined;
  childFailure: GivenUp | undefined;
  cancelled: { reason: unknown; isAbort: boolean } | undefined;
  /** An attempt that was interrupted, while its work goes on. */
  unsettled: Attempt | undefined;
  outer: Attempt | undefined;
  key: string | undefined;
  serial: number | undefined;
}

let serial = 0;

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
  /** The attempt whose result is still wanted. */
  private attempt: Attempt | undefined = undefined;
  private startedAt = 0;
  private someDetails: Details | undefined = undefined;

  constructor(driver: Driver, terms: Terms, context: Context | undefined) {
    this.driver = driver;
    this.terms = terms;
    this.context = context;
  }

  abstract invoke(attempt: Attempt): unknown;

  /** Hands over the result. `stop` is set when calls like this one should no longer start. */
  protected abstract deliver(stop: PacelineError | undefined, givenUp: GivenUp | undefined): void;

  /** The attempt that this call's submitter ran in, on whichever limiter. */
  get outer(): Attempt | undefined {
    return this.someDetails?.outer;
  }

  /** The last failure of a call that the running attempt submitted. */
  get childFailure(): GivenUp | undefined {
    return this.someDetails?.childFailure;
  }

  /** A call that has just succeeded gets its last record here, as most are never asked for one. */
  records(): readonly AttemptRecord[] {
    const records = this.someDetails?.records;
    if (records?.length === this.attempts) return records;
    if (this.attempts === 0) return [];
    const success = successAfter(this.driver.clock.now - this.startedAt);
    return records ? [...records, ...success] : success;
  }

  get isAttempting(): boolean {
    return this.attempt !== undefined;
  }

  isRunning(attempt: Attempt): boolean {
    return (this.attempt ?? this.someDetails?.unsettled) === attempt && this.id >= 0;
  }

  idempotencyKey(): string {
    return (this.details().key ??= digest(JSON.stringify(this.name())));
  }

  tell(event: number, fields?: readonly number[]): void {
    if (this.id < 0) return;
    const events = this.driver.events();
    events.put(event, this.id);
    if (fields) events.append(fields);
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
    this.interrupt(reason, "permanent");
  }

  /** Its host has gone, so nothing of the call's own may be touched. */
  drop(reason: unknown): void {
    this.details().cancelled = { reason, isAbort: true };
    this.tell(Tell.drop);
  }

  emit(detail: EventDetail): void {
    const { listeners, request, scope = "" } = this.terms;
    if (listeners.length === 0) return;
    const callId = (this.details().serial ??= ++serial);
    const lane = request ? "request" : "task";
    const event = {
      ...detail,
      callId,
      lane,
      scope,
      index: this.place(),
      attempt: this.attempts,
    } as const;
    for (const listener of listeners) notify(listener, event);
  }

  onStart(): void {
    if (this.context) this.context.runInAsyncScope(this.start, this);
    else this.start();
  }

  onDone(): void {
    if (this.context && (this.terms.listeners.length > 0 || this.driver.host.isRemote)) {
      this.context.runInAsyncScope(this.succeed, this);
    } else this.succeed();
  }

  onCommand(command: number, fields: Float64Array): void {
    const obey = () => this.obey(command, fields);
    if (this.context) this.context.runInAsyncScope(obey, this);
    else obey();
  }

  /** Takes an attempt's result, unless it comes too late. */
  settle(result: unknown, rejected: boolean, status: number, inner: GivenUp | undefined): boolean {
    if (!this.attempt) {
      this.settleLate(result, rejected);
      return false;
    }
    this.attempt = undefined;
    this.result = result;
    this.rejected = rejected;
    Object.assign(this.details(), { status: status || undefined, inner });
    return true;
  }

  /** What the idempotency key is made from. */
  protected name(): string[] {
    return [randomName()];
  }

  protected place(): number | undefined {
    return undefined;
  }

  /** The call is as good as done, and others are competing for its slot. */
  protected onSuccess(): void {}

  protected onRetry(): void {}

  protected onExpire(deadline: Deadline): void {
    this.interrupt(timeoutError(this.terms, deadline), "transient");
  }

  protected onLate(result: unknown, rejected: boolean): void {
    if (!rejected) this.emit({ type: "late", value: result });
  }

  private settleLate(result: unknown, rejected: boolean): void {
    this.details().unsettled = undefined;
    this.onLate(result, rejected);
    this.release();
  }

  private details(): Details {
    return (this.someDetails ??= new Details());
  }

  start(): void {
    // It was cancelled after the core had chosen it.
    if (this.someDetails?.cancelled) return this.tell(Tell.drop);
    if (this.attempts > 0) this.discardResult();
    const attempt = (this.attempt = new Attempt(this, ++this.attempts));
    this.startedAt = this.driver.clock.now;
    this.givenUpAtStart = givenUpCount;
    if (this.terms.listeners.length > 0) this.emit({ type: "attempt" });
    let work: unknown;
    try {
      const isTracked =
        running && !this.terms.request && (this.driver.isShared || this.terms.parent);
      work = isTracked ? this.invokeTracked(attempt) : this.invoke(attempt);
      Promise.resolve(work).then(
        (value) => this.onValue(value),
        (error) => judgeError(this, error),
      );
    } catch (error) {
      judgeError(this, error);
    }
  }

  /** Runs the attempt so that whatever it submits through a limiter can find it. */
  private invokeTracked(attempt: Attempt): unknown {
    let outer = running!.getStore();
    // Attempts that are over are left out, or a task that submits its successor would keep them all.
    while (outer && !callOf(outer).isRunning(outer)) outer = callOf(outer).outer;
    if (outer) this.details().outer = outer;
    return running!.run(attempt, invoke, attempt);
  }

  private onValue(value: unknown): void {
    if (!this.attempt) return this.settleLate(value, false);
    if (isResponse(value)) return judgeResponse(this, value);
    this.attempt = undefined;
    this.result = value;
    this.rejected = false;
    this.driver.succeed(this);
    if (this.driver.express.allowance < 0) this.onSuccess();
  }

  /** Ends the running attempt with `error`. Its own result will be late. */
  private interrupt(error: unknown, kind: Kind): void {
    const { attempt } = this;
    if (!attempt) return;
    this.attempt = undefined;
    this.result = error;
    this.rejected = true;
    this.record(kind, undefined);
    this.details().unsettled = attempt;
    abortAttempt(attempt, error);
  }

  private record(kind: Kind, status: number | undefined): AttemptRecord {
    const record: AttemptRecord = {
      kind,
      durationMs: Math.round(this.driver.clock.read() - this.startedAt),
    };
    if (status !== undefined) record.status = status;
    if (this.rejected) record.error = this.result;
    this.details().records.push(record);
    return record;
  }

  /** An answer that is passed over must not keep its connection. */
  private discardResult(): void {
    if (isResponse(this.result)) this.result.body?.cancel?.().catch(ignore);
    this.details().childFailure = this.details().inner = undefined;
  }

  private obey(command: number, fields: Float64Array): void {
    const [first = 0, second] = fields;
    switch (command) {
      case Command.expire:
        return this.onExpire(DEADLINES[first]!);
      case Command.judged:
        return this.onJudged(KINDS[first]!, optional(second), fields[2] === 1);
      case Command.retry: {
        const record = this.details().records.at(-1)!;
        record.waitMs = first;
        this.emit({ type: "retry", kind: record.kind, waitMs: first });
        return this.onRetry();
      }
      case Command.finish:
        return this.finish(fields);
      case Command.paused:
        return this.emit({ type: "pause", waitMs: first });
      case Command.paced:
        return this.emit({ type: "rate", ...paceOf(fields, this.driver.options.concurrency) });
      case Command.unreadBody: {
        const message = "a large response body is not being read, and will give up its slot";
        return this.emit({ type: "warning", code: "UNREAD_BODY", message });
      }
    }
  }

  private onJudged(kind: Kind, waitMs: number | undefined, isCounted: boolean): void {
    const { status } = this.details();
    const record = this.record(kind, status);
    if (waitMs !== undefined) record.waitMs = waitMs;
    if (kind === "throttled" && isCounted) this.emit({ type: "throttled", status, waitMs });
  }

  private succeed(): void {
    this.kind = "ok";
    this.conclude(undefined, undefined);
  }

  private finish([kind, fault, waitMs, keepsResult, spent, halts]: Float64Array): void {
    this.kind = KINDS[kind!]!;
    if (this.kind === "ok") return this.succeed();
    const { cancelled, inner, records } = this.details();
    let stop = inner?.stop;
    if (fault === Fault.cancelled) {
      if (cancelled!.isAbort || records.length === 0) this.fail(cancelled!.reason);
      else this.kind = records.at(-1)!.kind;
    } else if (optional(fault) !== undefined) {
      const cause = fault === Fault.storeUnavailable ? this.driver.link?.lastError : this.result;
      stop = faultError(this.terms, fault!, optional(waitMs), cause);
      if (!keepsResult) this.fail(stop);
    }
    if (!halts) stop = undefined;
    this.conclude(stop, fault === Fault.cancelled ? undefined : this.giveUp(spent === 1, stop));
  }

  private fail(error: unknown): void {
    this.result = error;
    this.rejected = true;
  }

  private giveUp(spent: boolean, stop: PacelineError | undefined): GivenUp {
    const { kind, driver, terms } = this;
    const { status, inner } = this.details();
    const isShared = driver.isShared || inner?.isShared === true;
    const owner = terms.request ? undefined : driver;
    const givenUp = remember(this.result, { kind, status, spent, stop, isShared, owner });
    if (terms.parent) terms.parent.call.details().childFailure = givenUp;
    return givenUp;
  }

  private conclude(stop: PacelineError | undefined, givenUp: GivenUp | undefined): void {
    if (this.terms.listeners.length > 0) {
      const { kind, rejected, result } = this;
      const code = rejected && result instanceof PacelineError ? result.code : undefined;
      this.emit({ type: "outcome", status: rejected ? "rejected" : "fulfilled", kind, code });
    }
    this.deliver(stop, givenUp);
  }
}

let lastSuccess: readonly AttemptRecord[] | undefined;

/** Quick calls that took equally long share one record, which halves the memory of their outcomes. */
function successAfter(time: number): readonly AttemptRecord[] {
  const durationMs = Math.round(time);
  if (lastSuccess?.[0]?.durationMs === durationMs) return lastSuccess;
  return (lastSuccess = Object.freeze([Object.freeze({ kind: "ok", durationMs } as const)]));
}

function invoke(attempt: Attempt): unknown {
  return callOf(attempt).invoke(attempt);
}

/** `randomUUID` is missing from pages that are not served over HTTPS. */
export function randomName(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
