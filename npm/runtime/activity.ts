// What a call shows of itself: to listeners, `running()`, the report and the console.

import { codeOf } from "../api/errors.ts";
import { type EventDetail, notify } from "../api/events.ts";
import type { AttemptRecord, Kind } from "../api/outcome.ts";
import { reasonOf } from "../api/reason.ts";
import type { Awaited, RunningCall } from "../api/running.ts";
import { attempt } from "../evidence/text.ts";
import { Attempt, callOf } from "./attempt.ts";
import type { Details } from "./details.ts";
import type { Submission, Terms } from "./ports.ts";
import { shownScope } from "./shown.ts";
import { Troubles } from "./troubles.ts";

export interface Active extends Submission {
  readonly kind: Kind;
  readonly result: unknown;
  readonly rejected: boolean;
  readonly isConcluded: boolean;
  readonly startedAt: number;
  readonly someDetails: Details | undefined;
  /** Its attempt's time has yet to be entered in the timesheet. */
  isAtWork: boolean;
  details(): Details;
  records(): readonly AttemptRecord[];
}

let lastCallId = 0;

export function identityOf(call: Active): Pick<RunningCall, "callId" | "lane" | "scope"> {
  const callId = (call.details().eventId ??= ++lastCallId);
  return { callId, lane: call.lane, scope: shownScope(call.seat?.name ?? call.terms.scope ?? "") };
}

/** The listener that counts for `onProgress` is not one. */
export function hasOnEvent({ listeners }: Terms): boolean {
  return listeners.some((listener) => !listener.skipsRoutine);
}

export function outcomeEventOf(call: Active): EventDetail {
  const { kind, rejected, result, runtime, terms } = call;
  const { submittedAt, offspring } = call.details();
  const durationMs = call.records().reduce((sum, record) => sum + record.durationMs, 0);
  const model = offspring?.model || terms.request?.model;
  return {
    type: "outcome",
    status: rejected ? "rejected" : "fulfilled",
    kind,
    code: rejected ? codeOf(result) : undefined,
    key: call.shownKey(),
    durationMs,
    queuedMs: Math.max(0, Math.round(runtime.clock.now - submittedAt - durationMs)),
    model: model ? shownScope(model) : undefined,
  };
}

export function asRunning(call: Active, now: number): RunningCall | undefined {
  const waitingFor = awaitedBy(call);
  if (!waitingFor) return undefined;
  const ageMs = Math.round(now - call.startedAt);
  return { ...identityOf(call), key: call.shownKey(), attempt: call.attempts, ageMs, waitingFor };
}

function awaitedBy({
  someDetails,
  isAtWork,
  isConcluded,
  lane,
  terms,
}: Active): Awaited | undefined {
  const { unsettled, inner } = someDetails ?? {};
  if (unsettled) return "abort";
  if (!isAtWork) return isConcluded && lane === "task" && terms.drains ? "checkpoint" : undefined;
  if (lane === "request") return isConcluded ? "body" : "answer";
  if (!inner?.isOpen) return "worker";
  return inner.open.request > 0 ? "request" : "task";
}

/** For a warning of lost work, which someone who has no `onEvent` needs all the more. */
export function warnIfUnheard(terms: Terms, event: EventDetail): void {
  if (event.type !== "warning" || hasOnEvent(terms)) return;
  attempt(() => console.warn(`paceline: ${event.message}.`));
}

/** The same, for an item that has no call. */
export function warnOfBatch(terms: Terms, index: number, detail: EventDetail): void {
  const identity = {
    callId: ++lastCallId,
    lane: "task",
    scope: shownScope(terms.scope ?? ""),
  } as const;
  for (const listener of terms.listeners)
    notify(listener, { ...detail, ...identity, index, attempt: 0 });
  warnIfUnheard(terms, detail);
}

// Its time.

export function onSubmitted(call: Active): void {
  const { ancestor, terms, runtime, lane } = call;
  if (hasOnEvent(terms)) call.details().submittedAt = runtime.clock.read();
  if (ancestor instanceof Attempt && callOf(ancestor).isRunning(ancestor)) {
    (call.details().outer = callOf(ancestor).innerTime()).begin(lane);
  }
}

export function ownMs({ isAtWork, startedAt, someDetails }: Active, now: number): number {
  return isAtWork ? Math.max(0, now - startedAt - (someDetails?.inner?.msAt(now) ?? 0)) : 0;
}

export function endWork(call: Active, isSuccess: boolean): void {
  const { clock, timesheets, options } = call.runtime;
  // A body ends between steps. A task's end has just been through one, which read the clock.
  const ms = ownMs(call, call.terms.request ? clock.read() : clock.now);
  call.isAtWork = false;
  if (ms > 0) timesheets[call.lane].enter(ms, isSuccess, options.concurrency);
}

/** The call has its result, and its body, if it has one, has ended. */
export function onOver(call: Active): void {
  const { someDetails } = call;
  // Most tasks that end within their turn have taken no time that the clock has seen.
  if (someDetails || call.runtime.clock.now > call.startedAt) endWork(call, call.kind === "ok");
  call.isAtWork = false;
  if (!someDetails?.outer) return;
  someDetails.outer.end(call.lane);
  someDetails.outer = undefined;
}

// Its scope's troubles.

export function noteFailure(call: Active, { kind, status, error }: AttemptRecord): void {
  if (kind === "ok" || kind === "permanent") return;
  const troubles = (call.runtime.troubles ??= new Troubles(call.runtime));
  const isObserved = call.terms.listeners.length > 0;
  troubles.onFailure(troubledScope(call), () => reasonOf(status, error), isObserved);
}

/** A pool's members are in trouble as one, since any of them may serve the next call. */
export function troubledScope({ seat, terms }: Active): string | undefined {
  return seat ? undefined : terms.scope;
}
