// Limiters have no `close`, and the garbage collector cannot see the memory that one has in the
// core. So the core keeps only the idle limiters that were used lately or have learned something.

import { binding } from "../binding.ts";
import type { Driver } from "./driver.ts";
import { Ids } from "./ids.ts";
import { Ask } from "./wire.ts";

const MOST_RESTING = 256;

const limiters = new Ids<true>();
const resting = new Set<Driver>();
let collector: FinalizationRegistry<number> | undefined;

export function newLimiterId(): number {
  return limiters.add(true);
}

export function freeLimiter(id: number): void {
  const words = binding().words();
  words[0] = Ask.free;
  words[1] = id;
  binding().exchange();
  limiters.remove(id);
}

/** Notes that `driver` has gone quiet, and deals with the one that did so longest ago. */
export function noteResting(driver: Driver): void {
  resting.add(driver);
  if (resting.size <= MOST_RESTING) return;
  const oldest = resting.values().next().value!;
  resting.delete(oldest);
  if (oldest.retire() || typeof FinalizationRegistry !== "function") return;
  (collector ??= new FinalizationRegistry(freeLimiter)).register(oldest, oldest.id);
}
