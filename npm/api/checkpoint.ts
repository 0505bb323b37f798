import type { AttemptRecord, Kind } from "./outcome.ts";
import type { Usage } from "./usage.ts";

/** Where a batch keeps its results between runs. `fileCheckpoint` is one; a table is another. */
export interface Checkpoint {
  /** Called once per batch, before any call. Throw if `job` cannot be run here, or not now. */
  open(job: string): OpenCheckpoint | PromiseLike<OpenCheckpoint>;
}

/** A checkpoint in the hands of one batch. Any method may throw, which stops the batch. */
export interface OpenCheckpoint {
  /** What an earlier run last stored for `key`, or `undefined` if the item has yet to succeed. */
  read(key: string): Stored | undefined | PromiseLike<Stored | undefined>;
  /** `read` without the value, if that is quicker. An array's items are all checked before any call. */
  peek?(key: string): Stamped | undefined | PromiseLike<Stamped | undefined>;
  /** Stores how an item ended. Its slot is held until this returns; writes may overlap. */
  write(record: CheckpointRecord): void | PromiseLike<void>;
  /** Called once, after the last write, however the batch ends. */
  close(): void | PromiseLike<void>;
}

export interface Stamped {
  /** A short digest of the item, or of its `version`. Under a `version`, a result needs one to count. */
  stamp?: string | undefined;
}

/** @internal Ends the stamp of a result whose worker added items, so that no other needs a read for them. */
export const HAS_ADDED = "+";

/** A value in a box, since `undefined` is a result like any other. */
export interface Stored extends Stamped {
  value: unknown;
  /** The tokens that the item used, if any. */
  usage?: Usage | undefined;
}

/**
 * What a batch stores besides results: a step's value, the items that one added, the keys of a pack
 * that has steps to keep, or what it spent.
 */
export type Part = "step" | "added" | "pack" | "budget";

/** A record with a `part` is no item's result, and has a key that starts with `paceline:`. */
export type CheckpointRecord = (Stored & { key: string; part?: Part }) | DeadLetter;

/** An item that ran and did not succeed. Plain JSON, with credentials taken out. */
export interface DeadLetter extends Stamped {
  key: string;
  failure: {
    /** When it ended, as an ISO 8601 time. */
    at: string;
    kind: Kind;
    error: RecordedError;
    attempts: RecordedAttempt[];
  };
}

export interface RecordedAttempt extends AttemptRecord {
  error?: RecordedError;
}

export interface RecordedError {
  name: string;
  message: string;
  code?: string;
  cause?: RecordedError;
}
