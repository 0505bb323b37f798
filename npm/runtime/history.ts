// The record of each of a call's attempts, and the time that they have taken.

import type { AttemptRecord, Kind } from "../api/outcome.ts";
import { callOf } from "./attempt.ts";
import type { Submission } from "./ports.ts";

/** A call that has just succeeded gets its last record here, as most are never asked for one. */
export function recordsOf(call: Submission): readonly AttemptRecord[] {
  const records = call.someDetails?.records;
  if (records?.length === call.attempts) return records;
  if (call.attempts === 0) return [];
  const success = successAfter(call.runtime.clock.now - call.startedAt);
  if (!records) return success;
  const member = call.someDetails!.servedBy;
  return [...records, member ? { ...success[0]!, member } : success[0]!];
}

export function recordAttempt(
  call: Submission,
  kind: Kind,
  status?: number,
  waitMs?: number,
): void {
  const { records, servedBy } = call.details();
  const durationMs = Math.round(call.runtime.clock.read() - call.startedAt);
  const record: AttemptRecord = { kind, durationMs };
  if (status !== undefined) record.status = status;
  if (call.rejected) record.error = call.result;
  if (waitMs !== undefined) record.waitMs = waitMs;
  if (servedBy) record.member = servedBy;
  records.push(record);
  if (kind !== "ok") endWork(call, false);
}

/** The attempt has gone to that member of the pool, and so has that of a request's task. */
export function noteMember(call: Submission, name: string): void {
  call.details().servedBy = name;
  if (call.terms.request && call.terms.parent) noteMember(callOf(call.terms.parent), name);
}

/** The time that its running attempt has taken, outside the calls inside it. */
export function ownMs({ isAtWork, startedAt, someDetails }: Submission, now: number): number {
  return isAtWork ? Math.max(0, now - startedAt - (someDetails?.inner?.msAt(now) ?? 0)) : 0;
}

function endWork(call: Submission, isSuccess: boolean): void {
  const { clock, timesheets, options } = call.runtime;
  // A body ends between steps. A task's end has just been through one, which read the clock.
  const ms = ownMs(call, call.terms.request ? clock.read() : clock.now);
  call.isAtWork = false;
  if (ms > 0) timesheets[call.lane].enter(ms, isSuccess, options.concurrency);
}

/** The call has its result, and its body, if it has one, has ended. */
export function onOver(call: Submission): void {
  const { someDetails } = call;
  // Most tasks that end within their turn have taken no time that the clock has seen.
  if (someDetails || call.runtime.clock.now > call.startedAt) endWork(call, call.kind === "ok");
  call.isAtWork = false;
  if (!someDetails?.outer) return;
  someDetails.outer.end(call.lane);
  someDetails.outer = undefined;
}

let lastSuccess: readonly AttemptRecord[] | undefined;

/** Quick calls that took equally long share one record, which halves their outcomes' memory. */
function successAfter(time: number): readonly AttemptRecord[] {
  const durationMs = Math.round(time);
  if (lastSuccess?.[0]?.durationMs === durationMs) return lastSuccess;
  return (lastSuccess = Object.freeze([Object.freeze({ kind: "ok", durationMs } as const)]));
}
