// Shows the core an error or a Response, with what the user's `verdict` and inner layers say of it.

import {
  type Evidence,
  evidenceOfError,
  evidenceOfHead,
  peekBody,
  unreadFailure,
} from "../evidence.ts";
import { isObject } from "../options.ts";
import type { CallOptions, Kind, Verdict } from "../types.ts";
import type { Call } from "./call.ts";
import { type GivenUp, recallWithin } from "./given-up.ts";
import { KINDS, Tell } from "./wire.ts";

interface Override {
  kind: Kind;
  waitMs?: number | undefined;
}

export function judgeError(call: Call, error: unknown): void {
  const evidence = evidenceOfError(error);
  // What is thrown has failed, even if all it says is `{ status: 200 }`.
  evidence.error ||= "thrown: true";
  void judge(call, error, evidence, undefined);
}

export function judgeResponse(call: Call, response: Response): void {
  void judge(call, response, evidenceOfHead(response), response);
}

/** The value stands, but with its request's kind, so that it does not count as done. */
export function judgeValue(call: Call, value: unknown): void {
  const details = call.details();
  const inner = { ...details.lastChild!, spent: true };
  call.settle(value, false);
  Object.assign(details, { status: inner.status, inner });
  post(call, Tell.answered, evidenceOfError(undefined), fieldsOf(call, inner, inner));
}

/** Runs to its end at once, unless there is a body or a verdict to wait for. */
async function judge(
  call: Call,
  result: unknown,
  evidence: Evidence,
  response: Response | undefined,
): Promise<void> {
  const inner = recallWithin(call, evidence);
  const { verdict } = call.terms;
  let override: Override | undefined = inner;
  const unread = unreadFailure(evidence);
  if (!inner && (verdict || unread)) {
    post(call, Tell.glimpsed, evidence, []);
    if (unread) evidence.body = await peekBody(unread);
    const answer = verdict && consult(call, verdict, result);
    // A needless wait would let a batch start more items before it hears of this failure.
    override = answer instanceof Promise ? await answer : answer;
    if (!response && override?.kind === "ok") override = undefined;
  }
  if (call.settle(result, !response)) {
    Object.assign(call.details(), { status: evidence.status || undefined, inner });
    post(call, Tell.answered, evidence, fieldsOf(call, override, inner, response));
  }
}

function post(call: Call, event: number, evidence: Evidence, fields: number[]): void {
  if (call.id < 0) return;
  const events = call.driver.events();
  events.put(event, call.id);
  events.evidence(evidence, Date.now());
  events.append(fields);
}

function fieldsOf(call: Call, override?: Override, inner?: GivenUp, response?: Response): number[] {
  // What a single batch has learned is gone with it.
  const isNews = !inner || (call.driver.isShared && !inner.isShared);
  return [
    override ? KINDS.indexOf(override.kind) : NaN,
    override?.waitMs ?? NaN,
    ...[inner, inner?.spent, inner?.stop, isNews, response?.redirected].map((flag) =>
      flag ? 1 : 0,
    ),
    Math.random(),
  ];
}

/** A `verdict` that fails costs the call nothing: the classifier decides instead. */
function consult(
  call: Call,
  verdict: NonNullable<CallOptions["verdict"]>,
  result: unknown,
): Override | undefined | Promise<Override | undefined> {
  const warn = (problem: string): undefined => {
    const message = `verdict ${problem}, so the classifier decided`;
    call.emit({ type: "warning", code: "BAD_VERDICT", message });
  };
  const read = (answer: Verdict | undefined): Override | undefined => {
    if (answer === undefined) return undefined;
    const { kind, waitMs }: Override =
      typeof answer === "string" ? { kind: answer } : { ...answer };
    const isWait = waitMs === undefined || (Number.isFinite(waitMs) && waitMs >= 0);
    if (KINDS.includes(kind) && isWait) return { kind, waitMs };
    return warn(`must return undefined, one of ${KINDS.join(", ")}, or { kind, waitMs }`);
  };
  try {
    const answer = verdict(result);
    if (!isObject(answer) || !("then" in answer)) return read(answer);
    return Promise.resolve(answer)
      .then(read)
      .catch(() => warn("threw"));
  } catch {
    return warn("threw");
  }
}
