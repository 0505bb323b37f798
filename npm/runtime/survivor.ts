import { Attempt, callOf } from "./attempt.ts";
import type { Ancestor, StandIn } from "./ports.ts";

/** The nearest ancestor whose call or batch has yet to end. */
export function survivor(ancestor: Ancestor | undefined): Ancestor | undefined {
  for (let at = ancestor; at; ) {
    const call = at instanceof Attempt ? callOf(at) : undefined;
    if (call ? !call.isConcluded || call.id >= 0 : !(at as StandIn).isOver) return at;
    at = (call ?? (at as StandIn)).ancestor;
  }
  return undefined;
}
