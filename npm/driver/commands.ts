// What a call does when the core says more than "start" or "done".

import type { PacelineError } from "../errors.ts";
import { isResponse } from "../evidence.ts";
import type { Kind } from "../types.ts";
import type { Call } from "./call.ts";
import { faultError } from "./faults.ts";
import { type GivenUp, remember } from "./given-up.ts";
import { Command, DEADLINES, Fault, KINDS, optional, paceOf } from "./wire.ts";

export function obey(call: Call, command: number, fields: Float64Array): void {
  const [first = 0, second] = fields;
  switch (command) {
    case Command.expire:
      return call.onExpire(DEADLINES[first]!);
    case Command.judged:
      return onJudged(call, KINDS[first]!, optional(second), fields[2] === 1);
    case Command.retry:
      return onRetry(call, first);
    case Command.finish:
      return onFinish(call, fields);
    case Command.paused:
      return call.emit({ type: "pause", waitMs: first });
    case Command.paced:
      return call.emit({ type: "rate", ...paceOf(fields, call.driver.options.concurrency) });
    case Command.overruled: {
      const allowed = `${Math.round(second!)} ${first === 0 ? "requests" : "tokens"} a minute`;
      const message = `the configured rate is more than the provider's headers allow: ${allowed}`;
      return call.emit({ type: "warning", code: "OVER_PROVIDER_LIMIT", message });
    }
    case Command.unreadBody: {
      const message = "a large response body is not being read, and will give up its slot";
      return call.emit({ type: "warning", code: "UNREAD_BODY", message });
    }
  }
}

function onJudged(call: Call, kind: Kind, waitMs: number | undefined, isCounted: boolean): void {
  const { status } = call.details();
  const record = call.record(kind, status);
  if (waitMs !== undefined) record.waitMs = waitMs;
  if (kind === "throttled" && isCounted) call.emit({ type: "throttled", status, waitMs });
}

function onRetry(call: Call, waitMs: number): void {
  const record = call.details().records.at(-1)!;
  record.waitMs = waitMs;
  call.emit({ type: "retry", kind: record.kind, waitMs });
  call.onRetry();
}

function onFinish(call: Call, fields: Float64Array): void {
  const [kind, fault, waitMs, keepsResult, spent, halts] = Array.from(fields, optional);
  call.kind = KINDS[kind!]!;
  if (call.kind === "ok") return call.conclude();
  if (fault === Fault.cancelled) return onCancelled(call);
  let error = call.details().inner?.stop;
  if (fault !== undefined) {
    const cause = fault === Fault.storeUnavailable ? call.driver.link?.lastError : call.result;
    error = faultError(call.terms, fault, waitMs, cause);
    if (!keepsResult) call.fail(error);
  }
  const stop = halts ? error : undefined;
  call.conclude(stop, giveUp(call, spent === 1, stop));
}

/** A call that is only withdrawn keeps the result of its last attempt. */
function onCancelled(call: Call): void {
  const { cancelled, records } = call.details();
  if (cancelled!.isAbort || records.length === 0) call.fail(cancelled!.reason);
  else call.kind = records.at(-1)!.kind;
  call.conclude();
}

function giveUp(call: Call, spent: boolean, stop: PacelineError | undefined): GivenUp {
  const { kind, driver, terms } = call;
  const { status, inner } = call.details();
  const isShared = driver.isShared || inner?.isShared === true;
  const owner = terms.request ? undefined : driver;
  // A plain value says nothing of the failure, and may be shared with calls that succeed.
  const failure = call.rejected || isResponse(call.result) ? call.result : undefined;
  return remember(failure, { kind, status, spent, stop, isShared, owner });
}
