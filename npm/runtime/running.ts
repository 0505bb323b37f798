import type { RunningCall } from "../api/running.ts";
import { asRunning } from "./activity.ts";
import { callAt } from "./attempt.ts";
import type { Runtime, Submission } from "./ports.ts";

/** Those of `calls` that are at work, oldest first. With `batch`, only its items and their calls. */
export function runningOf(runtime: Runtime, calls: Submission[], batch?: number): RunningCall[] {
  const now = runtime.clock.read();
  const running = new Map<Submission, RunningCall>();
  const heldChild = new Map<Submission, Submission>();
  const hasChildAtWork = new Set<Submission>();
  for (const call of calls) {
    if (batch !== undefined && !isOfBatch(call, batch)) continue;
    const [entry, parent] = [asRunning(call, now), callAt(call.ancestor)];
    if (entry) running.set(call, entry);
    if (parent && entry) hasChildAtWork.add(parent);
    else if (parent) heldChild.set(parent, call);
  }
  // "Waiting for a request" would hide that the request has not been sent, and why.
  for (const [parent, { terms }] of heldChild) {
    const entry = running.get(parent);
    if (!entry || entry.waitingFor === "abort" || hasChildAtWork.has(parent)) continue;
    const scope = terms.request?.isPooled ? undefined : terms.scope;
    entry.waitingFor = runtime.stats(scope).limitedBy ?? entry.waitingFor;
  }
  return [...running.values()].sort((a, b) => b.ageMs - a.ageMs || a.callId - b.callId);
}

function isOfBatch(call: Submission | undefined, batch: number): boolean {
  return !!call && (call.terms.batch === batch || isOfBatch(callAt(call.ancestor), batch));
}
