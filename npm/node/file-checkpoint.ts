import { constants, ftruncateSync, readSync, writeSync } from "node:fs";
import { type FileHandle, mkdir, open, realpath } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import type {
  Checkpoint,
  CheckpointRecord,
  DeadLetter,
  OpenCheckpoint,
  Stored,
} from "../api/checkpoint.ts";
import { headerLine, parseRecord, recordLine, type Span, scan } from "./format.ts";
import { type Lock, lock } from "./lock.ts";

/** Results are as private as the calls that made them. */
const OWNER_ONLY = 0o600;
/** A long run of finished items must not keep timers, signals and running calls waiting. */
const READS_PER_TURN = 256;

export interface FileCheckpoint extends Checkpoint {
  /** The latest failure of each item that has yet to succeed. Safe while a batch runs. */
  deadLetters(): Promise<DeadLetter[]>;
}

/** A checkpoint in an append-only JSON Lines file, which the first batch to use it creates. */
export function fileCheckpoint(path: string | URL): FileCheckpoint {
  if (!(path instanceof URL) && (typeof path !== "string" || path === "")) {
    throw new TypeError(`path must be a file's path or URL; received ${inspect(path)}`);
  }
  const absolute = path instanceof URL ? fileURLToPath(path) : resolve(path);
  return {
    open: (job) => OpenFile.open(absolute, job),
    deadLetters: () => deadLetters(absolute),
  };
}

/**
 * Reads and writes are synchronous: each takes microseconds against the page cache, and a record
 * that `write` has returned from survives the death of the process.
 */
class OpenFile implements OpenCheckpoint {
  readonly #path: string;
  readonly #file: FileHandle;
  readonly #lock: Lock;
  /** Values stay on disk until they are asked for. */
  readonly #done = new Map<string, Span>();
  #size = 0;
  #reads = 0;
  /** A write failed part way, and its remains must go before anything follows them. */
  #torn = false;

  static async open(path: string, job: string): Promise<OpenFile> {
    await mkdir(dirname(path), { recursive: true });
    const file = await openRegular(path, constants.O_RDWR | constants.O_CREAT);
    let held: Lock | undefined;
    try {
      held = await lock(await realpath(path));
      const opened = new OpenFile(path, file, held);
      await opened.#load(job);
      return opened;
    } catch (error) {
      held?.release();
      await file.close();
      throw error;
    }
  }

  constructor(path: string, file: FileHandle, held: Lock) {
    this.#path = path;
    this.#file = file;
    this.#lock = held;
  }

  read(key: string): Stored | undefined | Promise<Stored> {
    const span = this.#done.get(key);
    if (span === undefined) return undefined;
    if (++this.#reads % READS_PER_TURN > 0) return this.#restore(key, span);
    return nextTurn().then(() => this.#restore(key, span));
  }

  write(record: CheckpointRecord): void {
    this.#append(recordLine(record));
  }

  async close(): Promise<void> {
    try {
      await this.#file.datasync();
    } finally {
      this.#lock.release();
      await this.#file.close();
    }
  }

  async #load(job: string): Promise<void> {
    const tail = await scan(this.#file, this.#path, {
      job: (found) => {
        if (found === job) return;
        const [theirs, ours] = [found, job].map((name) => JSON.stringify(name));
        throw new Error(`${this.#path} belongs to job ${theirs}, not ${ours}. Use a file per job`);
      },
      record: (record, span) => {
        if (this.#done.has(record.key)) return false;
        if ("value" in record) this.#done.set(record.key, span);
        return true;
      },
    });
    this.#size = tail.size;
    this.#torn = tail.size < (await this.#file.stat()).size;
    if (!tail.hasHeader) this.#append(headerLine(job));
    if (tail.needsNewline) this.#append(Buffer.from("\n"));
  }

  #restore(key: string, span: Span): Stored {
    const line = Buffer.allocUnsafe(span.length);
    const length = readSync(this.#file.fd, line, 0, span.length, span.start);
    const record = length === span.length ? parseRecord(line) : undefined;
    if (record?.key === key && "value" in record) return { value: record.value };
    throw new Error(`${this.#path} was changed while the batch ran`);
  }

  #append(line: Buffer): void {
    if (!this.#lock.isHeld()) throw new Error(`the lock on ${this.#path} was taken away`);
    const { fd } = this.#file;
    try {
      if (this.#torn) ftruncateSync(fd, this.#size);
      this.#torn = true;
      for (let written = 0; written < line.length; ) {
        written += writeSync(fd, line, written, line.length - written, this.#size + written);
      }
    } catch (cause) {
      throw new Error(`cannot write to ${this.#path}: ${(cause as Error).message}`, { cause });
    }
    this.#torn = false;
    this.#size += line.length;
  }
}

async function deadLetters(path: string): Promise<DeadLetter[]> {
  const file = await openRegular(path, constants.O_RDONLY);
  const letters = new Map<string, DeadLetter>();
  try {
    await scan(file, path, {
      job() {},
      record(record) {
        if ("failure" in record) letters.set(record.key, record);
        else letters.delete(record.key);
        return true;
      },
    });
  } finally {
    await file.close();
  }
  return [...letters.values()];
}

async function openRegular(path: string, flags: number): Promise<FileHandle> {
  // Without O_NONBLOCK, opening a named pipe waits for its other end.
  const file = await open(path, flags | constants.O_NONBLOCK, OWNER_ONLY);
  if ((await file.stat()).isFile()) return file;
  await file.close();
  throw new Error(`${path} is not a regular file`);
}
