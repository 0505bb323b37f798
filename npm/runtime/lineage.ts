// Which attempt a call was submitted inside, on whatever limiter. The core decides what follows.
//
// Async context says so, at a cost for each attempt. A shared limiter always pays it. A batch on a
// plain number does so only while it may matter, and otherwise one stand-in serves all its items.
// Where there is no async context, a `call` or its signal says so, or else the realm's stand-in.

import { codeOf, type PacelineError } from "../api/errors.ts";
import type { Call } from "../api/types.ts";
import { isResponse } from "../evidence/response.ts";
import type { Handoff } from "../generated/wire.ts";
import { Attempt, callAt, callOf } from "./attempt.ts";
import { type Context, forgetsOnLeaving, newStorage } from "./context.ts";
import { Offspring } from "./offspring.ts";
import type { Ancestor, Host, Runtime, StandIn, Submission } from "./ports.ts";

/** Workers that keep succeeding within their turn are making no requests. */
const STREAK_WITHOUT_CALLS = 256;

const current = newStorage<Ancestor>();
const realm: StandIn | undefined = current ? undefined : newStandIn(undefined);

let hasLimiters = false;
let canEnter: boolean | undefined;

/** From now on, any worker may be using a limiter that it was not given. */
export function noteLimiter(): void {
  hasLimiters = true;
}

/** Of a call that is being submitted now. `known` is one that the call itself points to. */
export function currentAncestor(known?: Call): Ancestor | undefined {
  const ancestor = firstLive(current?.getStore());
  if (!ancestor) return known ?? realm;
  if (ancestor instanceof Attempt && (!known || enclosing(callOf(known).runtime, ancestor))) {
    return ancestor;
  }
  if (!(ancestor instanceof Attempt)) (ancestor as StandIn).offspring.isUsed = true;
  // An attempt that is not tracked is still nearer than whatever its batch was made in.
  return known ?? ancestor;
}

/** The innermost attempt of `runtime` that is still at work, at or above `ancestor`. */
export function enclosing(
  runtime: Runtime,
  ancestor: Ancestor | undefined,
  lane?: "task",
): Call | undefined {
  for (let at = firstLive(ancestor); at; at = firstLive(above(at))) {
    if (!(at instanceof Attempt)) continue;
    const call = callOf(at);
    if (call.runtime === runtime && !(lane && call.terms.request)) return at;
  }
  return undefined;
}

function firstLive(ancestor: Ancestor | undefined): Ancestor | undefined {
  let at = ancestor;
  while (at instanceof Attempt && !callOf(at).isRunning(at)) at = above(at);
  return at;
}

/** The nearest ancestor whose call or batch has yet to end. */
export function survivor(ancestor: Ancestor | undefined): Ancestor | undefined {
  const isOver = (at: Ancestor) =>
    at instanceof Attempt ? callOf(at).isConcluded && callOf(at).id < 0 : (at as StandIn).isOver;
  let at = ancestor;
  while (at && isOver(at)) at = above(at);
  return at;
}

/** For a batch on a plain number. One that never retries, with no limiter about, needs none. */
export function standInFor(mayRetry: boolean): StandIn | undefined {
  return current && (mayRetry || hasLimiters) ? newStandIn(currentAncestor()) : undefined;
}

/** The current context, in which calls find `standIn` if there is one. */
export function contextUnder(standIn: StandIn | undefined, host: Host): Context | undefined {
  return standIn ? current!.run(standIn, (host) => host.context(), host) : host.context();
}

export function isTracked(call: Submission, standIn: StandIn | undefined): boolean {
  const { runtime, terms } = call;
  if (call.account) return current !== undefined;
  if (!standIn) return (runtime.isShared || terms.parent !== undefined) && current !== undefined;
  return (hasLimiters || standIn.offspring.isUsed) && runtime.streak < STREAK_WITHOUT_CALLS;
}

/** Runs `action` so that whatever it submits can find the attempt. */
export function inside<Result>(attempt: Attempt, action: (attempt: Attempt) => Result): Result {
  return current!.run(attempt, action, attempt);
}

/** The same for the attempt's own work, which starts in its submitter's context. */
export function invokeTracked(call: Invocable, attempt: Attempt): unknown {
  canEnter ??= forgetsOnLeaving();
  return canEnter
    ? call.context!.runInAsyncScope(enter, call, attempt)
    : inside(attempt, () => call.invoke(attempt));
}

interface Invocable extends Submission {
  invoke(attempt: Attempt): unknown;
}

function enter(this: Invocable, attempt: Attempt): unknown {
  current!.enterWith(attempt);
  return this.invoke(attempt);
}

/** The objects that a failure is known by. A plain value may be shared with calls that succeed. */
function marksOf({ kind, result, rejected }: Submission): unknown[] {
  if (kind === "ok") return [];
  if (isResponse(result)) return [result, result.headers];
  return rejected ? [result] : [];
}

/** Tells a call's ancestor how it ended. */
export function handOver(
  call: Submission,
  handoff: Handoff | undefined,
  submittedAfter: number,
): void {
  const ancestor = call.ancestor!;
  const owner = callAt(ancestor);
  if (owner && !owner.isRunning(ancestor as Attempt)) return;
  const offspring = owner ? owner.offspring() : (ancestor as StandIn).offspring;
  offspring.stall = undefined;
  if (handoff && handoff.kind !== "ok") {
    const taskOf = call.terms.request ? undefined : call.runtime;
    offspring.remember(marksOf(call), { handoff, submittedAfter, taskOf });
  }
  // The core has seen to a parent on the same limiter. A plain success is news only after a failure.
  if (owner && ancestor !== call.terms.parent && (handoff || offspring.hasFailed)) {
    owner.events()?.childEnded(owner.id, handoff ?? SUCCESS);
  }
}

/** A request's body has failed, and some SDKs return what they had read. `failed` replaces a success. */
export function handOverBreak(request: Submission, reason: unknown, failed?: Handoff): void {
  const { ancestor } = request;
  const owner = callAt(ancestor);
  if (!owner?.isRunning(ancestor as Attempt)) return;
  owner.offspring().hasFailed = true;
  if (codeOf(reason) === "TIMEOUT") owner.offspring().stall = reason as PacelineError;
  if (failed) owner.events()?.childEnded(owner.id, failed);
}

/** The inner failure that `sources` are, if the attempt that `startedAs` can be its ancestor. */
export function rethrown(
  call: Submission,
  standIn: StandIn | undefined,
  sources: readonly object[],
  startedAs: number,
): Handoff | undefined {
  const own = call.offspring().recall(sources);
  if (own) return own.handoff;
  const found = (standIn ?? realm)?.offspring.recall(sources);
  // A worker may throw one error object every time, and its siblings are not inner layers.
  const isInner = found && found.submittedAfter >= startedAs && found.taskOf !== call.runtime;
  return isInner ? found.handoff : undefined;
}

const SUCCESS: Handoff = {
  kind: "ok",
  status: undefined,
  request: undefined,
  wasSent: true,
  wasServed: false,
  isSpent: false,
  isStale: false,
  isRemembered: false,
  stop: undefined,
};

function newStandIn(ancestor: Ancestor | undefined): StandIn {
  return { offspring: new Offspring(), ancestor };
}

function above(ancestor: Ancestor): Ancestor | undefined {
  return ancestor instanceof Attempt ? callOf(ancestor).ancestor : (ancestor as StandIn).ancestor;
}

/** The nearest call at or above `from` that passes `test`. */
export function callAbove(from: Ancestor | undefined, test: (call: Submission) => boolean) {
  for (let at = from; at; at = above(at)) {
    if (at instanceof Attempt && test(callOf(at))) return callOf(at);
  }
  return undefined;
}
