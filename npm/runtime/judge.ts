// Shows the core an error or a Response, with what the user's `verdict` and inner layers say of it.

import { isObject } from "../api/options.ts";
import type { AttemptRecord, Kind, Verdict } from "../api/outcome.ts";
import type { CallOptions } from "../api/types.ts";
import { classifyAnswer } from "../engine/queries.ts";
import { evidenceOfError } from "../evidence/error.ts";
import type { Evidence } from "../evidence/evidence.ts";
import { evidenceOfHead, makePrintable, peekBody, unreadFailure } from "../evidence/response.ts";
import { type Handoff, KINDS } from "../generated/wire.ts";
import type { Submission } from "./ports.ts";

/** A call whose attempt has ended with something that needs classifying. */
export interface Judged extends Submission {
  /** Evidence of a failure in the body of a request's answer, found before anyone had it. */
  readonly bodyError?: string | undefined;
  /** Takes the attempt's result, unless it comes too late. */
  settle(result: unknown, rejected: boolean): boolean;
  /** The inner failure that one of `sources` is. */
  rethrown(sources: readonly object[]): Handoff | undefined;
  /** Whether the attempt had followed a redirect before it failed with `errors`. */
  wasRedirected(errors: readonly object[]): boolean;
  /** Runs `action` as part of the attempt, so that calls that it submits are the attempt's. */
  onBehalf<Result>(action: () => Result): Result;
}

interface Override {
  kind: Kind;
  waitMs?: number | undefined;
}

export function judgeError(call: Judged, error: unknown): void {
  makePrintable(error);
  void judge(call, error, undefined);
}

export function judgeResponse(call: Judged, response: Response): void {
  void judge(call, response, response);
}

export type Judgement = Pick<AttemptRecord, "kind" | "status" | "waitMs">;

/** What an error would mean if it ended the call's attempt, which it does not. */
export async function judgementOf(call: Submission, thrown: Error): Promise<Judgement> {
  const { status, ...evidence } = evidenceOfError(thrown);
  const found = classifyAnswer(
    rawOf({ ...evidence, status, error: evidence.error || "thrown: true" }),
  );
  const own = call.terms.verdict && (await consult(call, call.terms.verdict, thrown));
  const [kind, waitMs] = [
    own && own.kind !== "ok" ? own.kind : found.kind,
    own?.waitMs ?? found.wait,
  ];
  return { kind, ...(status && { status }), ...(waitMs && { waitMs }) };
}

/** Runs to its end at once, unless there is a body or a verdict to wait for. Never rejects. */
async function judge(call: Judged, result: unknown, response: Response | undefined): Promise<void> {
  try {
    const evidence = response ? evidenceOfHead(response) : evidenceOfError(result);
    // What is thrown has failed, even if all it says is `{ status: 200 }`.
    evidence.error ||= response ? (call.bodyError ?? "") : "thrown: true";
    const rethrown = call.rethrown(evidence.sources);
    const { verdict } = call.terms;
    const unread = unreadFailure(evidence);
    let override: Override | undefined;
    if (!rethrown && (verdict || unread)) {
      call.events()?.headReceived(call.id, rawOf(evidence));
      if (unread) evidence.body = await peekBody(unread);
      const answer = verdict && call.onBehalf(() => consult(call, verdict, result));
      // A needless wait would let a batch start more items before it hears of this failure.
      override = answer instanceof Promise ? await answer : answer;
      if (!response && override?.kind === "ok") override = undefined;
    }
    const redirected = response
      ? response.redirected === true
      : call.wasRedirected(evidence.sources);
    if (!call.settle(result, !response)) return;
    const [raw, kind, wait] = [rawOf(evidence), override?.kind, override?.waitMs];
    call
      .events()
      ?.answered(call.id, { raw, kind, wait, rethrown, redirected, jitter: Math.random() });
  } catch (cause) {
    call.settle(result, !response);
    call.onBroken(cause);
  }
}

export function rawOf({ status, headers, body, error }: Evidence) {
  return { status, headers, body, error, wallClock: Date.now() };
}

/** A `verdict` that fails costs the call nothing: the classifier decides instead. */
function consult(
  call: Submission,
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
