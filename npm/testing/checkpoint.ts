import type { Checkpoint, CheckpointRecord, DeadLetter } from "../api/checkpoint.ts";

export interface MemoryCheckpoint extends Checkpoint {
  /** The latest record of each key. Delete one to have its item run again. */
  readonly records: Map<string, CheckpointRecord>;
  /** The latest failure of each item that is not done. */
  deadLetters(): DeadLetter[];
}

/** A checkpoint for tests. Give the same one to a second batch to play a rerun. */
export function memoryCheckpoint(): MemoryCheckpoint {
  const records = new Map<string, CheckpointRecord>();
  let owner: string | undefined;
  let isOpen = false;
  return {
    records,
    deadLetters: () => [...records.values()].filter((record) => "failure" in record),
    open(job) {
      if ((owner ??= job) !== job) throw new Error(`it belongs to the job "${owner}"`);
      if (isOpen) throw new Error("another batch is using it");
      isOpen = true;
      // Copies, as a file gives: a value that is changed later must not change its record.
      return {
        read(key) {
          const record = records.get(key);
          return record && "value" in record ? structuredClone(record) : undefined;
        },
        write: (record) => void records.set(record.key, structuredClone(record)),
        close: () => void (isOpen = false),
      };
    },
  };
}
