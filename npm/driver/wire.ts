// The codes of the shared buffer. `crates/core/src/wire/codes.rs` has the same tables.
// An absent number is NaN, and the core gives times as spans from the time of the step.

import type { Kind, Obstacle, Pace, PaceSource } from "../types.ts";

/** The words that hold a request and its reply. Events and commands follow them. */
export const HEAD = 32;

export const Ask = {
  step: 0,
  prepend: 1,
  continue: 2,
  free: 3,
  stats: 4,
  classify: 5,
  digest: 6,
  heartbeat: 7,
  review: 8,
  isBlank: 9,
} as const;

export const Tell = {
  submit: 0,
  succeeded: 1,
  order: 2,
  answered: 3,
  glimpsed: 4,
  release: 5,
  withdraw: 6,
  abort: 7,
  drop: 8,
  usage: 9,
  progress: 10,
  full: 11,
  configure: 12,
  setPaused: 13,
  openBatch: 14,
  drained: 15,
  renew: 16,
  endLease: 17,
  started: 18,
  passed: 19,
  join: 32,
  grant: 33,
  hold: 34,
  replied: 35,
  storeFailed: 36,
} as const;

export const Command = {
  start: 0,
  done: 1,
  expire: 2,
  judged: 3,
  retry: 4,
  finish: 5,
  forget: 6,
  lookahead: 7,
  lapsed: 8,
  paused: 9,
  paced: 10,
  unreadBody: 11,
  overruled: 12,
} as const;

/** Commands for the link to a store. */
export const Message = {
  claim: 32,
  hold: 33,
  send: 34,
  unreachable: 35,
  wake: 36,
} as const;

export const Fault = {
  cancelled: 0,
  totalTimeout: 1,
  quota: 2,
  waitTooLong: 3,
  stalled: 4,
  queueFull: 5,
  tooLarge: 6,
  storeUnavailable: 7,
} as const;

export const DEADLINES = ["timeout", "totalTimeout", "idleTimeout"] as const;
export type Deadline = (typeof DEADLINES)[number];

export const KINDS: readonly Kind[] = ["ok", "throttled", "quota", "transient", "permanent"];

export const OBSTACLES: readonly Obstacle[] = [
  "concurrency",
  "paused",
  "throttled",
  "pace",
  "backoff",
  "requestsPerSecond",
  "requestsPerMinute",
  "tokensPerMinute",
  "quota",
  "store",
];

const SOURCES: readonly PaceSource[] = ["options", "headers", "refusals", "overload"];

export function optional(word: number | undefined): number | undefined {
  return Number.isFinite(word) ? word : undefined;
}

export function paceOf(words: ArrayLike<number>, cap: number): Pace {
  return {
    concurrency: Math.min(optional(words[2]) ?? cap, cap),
    requestsPerSecond: optional(words[0]),
    tokensPerMinute: optional(words[1]),
    source: SOURCES[words[3]!],
  };
}
