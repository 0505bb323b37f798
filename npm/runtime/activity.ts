// What a call shows of itself: to listeners, `running()`, the report and the console.

import { codeOf } from "../api/errors.ts";
import { type EventDetail, notify } from "../api/events.ts";
import type { AttemptRecord } from "../api/outcome.ts";
import { reasonOf } from "../api/reason.ts";
import type { Awaited, RunningCall } from "../api/running.ts";
import { attempt } from "../evidence/text.ts";
import { warnIfUncounted } from "./account.ts";
import { Attempt, callOf } from "./attempt.ts";
import { recordsOf } from "./history.ts";
import { shownScope } from "./names.ts";
import type { Submission, Terms } from "./ports.ts";
import { InnerTime } from "./timesheet.ts";
import { Troubles } from "./troubles.ts";

let lastCallId = 0;

function identityOf(call: Submission): Pick<RunningCall, "callId" | "lane" | "scope"> {
  const callId = (call.details().eventId ??= ++lastCallId);
  return { callId, lane: call.lane, scope: shownScope(call.seat?.name ?? call.terms.scope ?? "") };
}

/** The listener that counts for `onProgress` is not one. */
function hasOnEvent({ listeners }: Terms): boolean {
  return listeners.some((listener) => !listener.skipsRoutine);
}

export function emit(call: Submission, detail: EventDetail): void {
  const { listeners } = call.terms;
  const isRoutine = detail.type === "attempt" && call.attempts < 2;
  if (listeners.every((listener) => isRoutine && listener.skipsRoutine)) return;
  const identity = identityOf(call);
  const member = call.seat && { member: identity.scope };
  const place = { index: call.place(), attempt: call.attempts };
  // Spreading objects of so many shapes costs several times as much.
  const event = Object.assign({}, detail, identity, member, place);
  for (const listener of listeners) notify(listener, event);
}

export function emitOutcome(call: Submission): void {
  if (call.kind === "ok") warnIfUncounted(call);
  if (hasOnEvent(call.terms)) call.emit(outcomeEventOf(call));
}

function outcomeEventOf(call: Submission): EventDetail {
  const { kind, rejected, result, runtime, terms } = call;
  const { submittedAt, offspring } = call.details();
  const durationMs = recordsOf(call).reduce((sum, record) => sum + record.durationMs, 0);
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

export function asRunning(call: Submission, now: number): RunningCall | undefined {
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
}: Submission): Awaited | undefined {
  const { unsettled, inner } = someDetails ?? {};
  if (unsettled) return "abort";
  if (!isAtWork) return isConcluded && lane === "task" && terms.drains ? "checkpoint" : undefined;
  if (lane === "request") return isConcluded ? "body" : "answer";
  if (!inner?.isOpen) return "worker";
  return inner.open.request > 0 ? "request" : "task";
}

/** For a warning of lost work, which someone who has no `onEvent` needs all the more. */
export function warnIfUnheard(terms: Terms, message: string): void {
  if (!hasOnEvent(terms)) attempt(() => console.warn(`paceline: ${message}.`));
}

/** The same, for an item that has no call. */
export function warnOfBatch(
  terms: Terms,
  index: number,
  detail: EventDetail & { type: "warning" },
): void {
  const identity = {
    callId: ++lastCallId,
    lane: "task",
    scope: shownScope(terms.scope ?? ""),
  } as const;
  for (const listener of terms.listeners)
    notify(listener, { ...detail, ...identity, index, attempt: 0 });
  warnIfUnheard(terms, detail.message);
}

export function onSubmitted(call: Submission): void {
  const { ancestor, terms, runtime, lane } = call;
  if (hasOnEvent(terms)) call.details().submittedAt = runtime.clock.read();
  if (ancestor instanceof Attempt && callOf(ancestor).isRunning(ancestor)) {
    const outer = callOf(ancestor).details();
    (call.details().outer = outer.inner ??= new InnerTime(callOf(ancestor).runtime.clock)).begin(
      lane,
    );
  }
}

// Its scope's troubles.

export function noteFailure(call: Submission, { kind, status, error }: AttemptRecord): void {
  if (kind === "ok" || kind === "permanent") return;
  const troubles = (call.runtime.troubles ??= new Troubles(call.runtime));
  const isObserved = call.terms.listeners.length > 0;
  troubles.onFailure(troubledScope(call), () => reasonOf(status, error), isObserved);
}

/** A pool's members are in trouble as one, since any of them may serve the next call. */
export function troubledScope({ seat, terms }: Submission): string | undefined {
  return seat ? undefined : terms.scope;
}
