// Limiters need no closing, and the garbage collector cannot see the memory that one has in the
// core. So the core keeps only the idle limiters that were used lately or have learned something.

import { cross, op } from "./crossing.ts";
import { Ids } from "./ids.ts";

export interface Resident {
  /** In the core. */
  readonly id: number;
  /** Leaves the core until the next call, unless that would forget something. */
  retire(): boolean;
}

const MOST_RESTING = 256;

const limiters = new Ids<true>();
const resting = new Set<Resident>();
let collector: FinalizationRegistry<number> | undefined;

export function newLimiterId(): number {
  return limiters.add(true);
}

export function freeLimiter(id: number, resident?: Resident): void {
  if (resident) collector?.unregister(resident);
  op.free(id);
  cross();
  limiters.remove(id);
}

/** Notes that a limiter has gone quiet, and deals with the one that did so longest ago. */
export function noteResting(resident: Resident): void {
  resting.add(resident);
  if (resting.size <= MOST_RESTING) return;
  const oldest = resting.values().next().value!;
  resting.delete(oldest);
  if (oldest.retire() || typeof FinalizationRegistry !== "function") return;
  (collector ??= new FinalizationRegistry(freeLimiter)).register(oldest, oldest.id, oldest);
}
