import type { Usage } from "./usage.ts";

/** What an answer or an error means. */
export type Kind = "ok" | "throttled" | "quota" | "transient" | "permanent";

/** A kind, with the least time to wait before the next call if there is one. */
export type Verdict = Kind | { kind: Kind; waitMs?: number | undefined };

export interface AttemptRecord {
  kind: Kind;
  /** The HTTP status, if there was one. */
  status?: number;
  error?: unknown;
  /** The delay set before the next attempt or, after the last, the provider's hint. */
  waitMs?: number;
  durationMs: number;
  /** The name of the pool's member that had it. */
  member?: string;
}

/**
 * A `PromiseSettledResult`, with how it came about. `ok` says that the item is done, which a value
 * alone does not: a worker may have returned a 404, or the body of a 500 that was given up on.
 */
export type Outcome<Item = unknown, Result = unknown> = (
  | (PromiseFulfilledResult<Result> & { ok: true; kind: "ok" })
  | (PromiseFulfilledResult<Result> & { ok: false; kind: Exclude<Kind, "ok"> })
  | (PromiseRejectedResult & { ok: false; kind: Exclude<Kind, "ok"> })
) & {
  item: Item;
  index: number;
  attempts: readonly Readonly<AttemptRecord>[];
  /** Of all its attempts and the calls inside them. Absent if none is known. */
  usage?: Usage;
};
