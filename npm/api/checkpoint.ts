import type { AttemptRecord, Kind } from "./outcome.ts";

/** Where a batch keeps its results between runs. `fileCheckpoint` is one; a table is another. */
export interface Checkpoint {
  /** Called once per batch, before any call. Throw if `job` cannot be run here, or not now. */
  open(job: string): OpenCheckpoint | PromiseLike<OpenCheckpoint>;
}

/** A checkpoint in the hands of one batch. Any method may throw, which stops the batch. */
export interface OpenCheckpoint {
  /** The value an earlier run stored for `key`, or `undefined` if the item has yet to succeed. */
  read(key: string): Stored | undefined | PromiseLike<Stored | undefined>;
  /** Stores how an item ended. Its slot is held until this returns; writes may overlap. */
  write(record: CheckpointRecord): void | PromiseLike<void>;
  /** Called once, after the last write, however the batch ends. */
  close(): void | PromiseLike<void>;
}

/** A value in a box, since `undefined` is a result like any other. */
export interface Stored {
  value: unknown;
}

export type CheckpointRecord = { key: string; value: unknown } | DeadLetter;

/** An item that ran and did not succeed. Plain JSON, with credentials taken out. */
export interface DeadLetter {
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
