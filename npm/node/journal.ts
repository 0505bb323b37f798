// A file that one process appends to, and that notices when anyone else has touched it.

import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  readSync,
  statSync,
  truncateSync,
  writeSync,
} from "node:fs";
import { type FileHandle, mkdir, open, realpath } from "node:fs/promises";
import { dirname } from "node:path";
import { clearInterval, setInterval } from "node:timers";
import { crc32 } from "node:zlib";
import { CHUNK, type Span } from "./format.ts";
import { type Lock, lock } from "./lock.ts";

/** Results are as private as the calls that made them. */
const OWNER_ONLY = 0o600;
/** A look at the file costs as much as a write, and little work is done in this time. */
const LOOK_EVERY = 1;
/** What a power cut can cost. The system alone may leave a write in memory for half a minute. */
const FLUSH_EVERY = 1_000;

/**
 * Reads and writes are synchronous: each takes microseconds against the page cache, and a line that
 * `append` has returned from survives the death of the process.
 */
export class Journal {
  readonly path: string;
  readonly file: FileHandle;
  readonly #lock: Lock;
  readonly #inode: bigint;
  readonly #flusher = setInterval(() => this.#flush(), FLUSH_EVERY).unref();
  /** Of the whole lines. */
  #size = 0;
  /** Of those past the opening, which is the part that may be overwritten. */
  #checksum = 0;
  #opening = 0;
  /** The bytes after those, from a write that stopped short. They go before anything follows them. */
  #torn = 0;
  #lookedAt = -Infinity;
  #needsFlush = false;
  /** Once set, nothing more that is written could be relied on. */
  #failure: Error | undefined;

  static async open(path: string): Promise<Journal> {
    await mkdir(dirname(path), { recursive: true });
    // With O_APPEND, no write lands on top of somebody's edit before that is noticed.
    const file = await openRegular(path, constants.O_RDWR | constants.O_CREAT | constants.O_APPEND);
    try {
      const { ino } = await file.stat({ bigint: true });
      return new Journal(path, file, await lock(await realpath(path)), ino);
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  constructor(path: string, file: FileHandle, held: Lock, inode: bigint) {
    this.path = path;
    this.file = file;
    this.#lock = held;
    this.#inode = inode;
  }

  /** Takes the first `size` bytes for whole lines, and any others for torn. */
  async keep(size: number, opening: number): Promise<void> {
    this.#opening = opening;
    this.#size = size;
    this.#torn = fstatSync(this.file.fd).size - size;
    this.#checksum = await this.#checksumOnDisk();
  }

  append(line: Buffer): void {
    if (this.#torn > 0 || performance.now() - this.#lookedAt >= LOOK_EVERY) this.#look();
    this.#checkWritable();
    try {
      // By its path, as Windows does not let a file be cut through a handle that appends.
      if (this.#torn > 0) truncateSync(this.path, this.#size);
      for (this.#torn = 0; this.#torn < line.length; ) {
        this.#torn += writeSync(this.file.fd, line, this.#torn);
      }
    } catch (cause) {
      throw this.#cannotWrite(cause);
    }
    this.#torn = 0;
    const left = this.#opening - this.#size;
    this.#checksum = crc32(left > 0 ? line.subarray(left) : line, this.#checksum);
    this.#size += line.length;
    this.#needsFlush = true;
  }

  /** Changes bytes of the opening. */
  overwrite(position: number, text: string): void {
    this.#look();
    this.#checkWritable();
    // A handle that appends does so wherever it is told to write.
    const fd = openSync(this.path, "r+");
    try {
      writeSync(fd, text, position);
    } finally {
      closeSync(fd);
    }
  }

  /** Throws if the file is not as it was left. */
  async close(): Promise<void> {
    try {
      await this.file.datasync();
      this.#look();
      // An edit that keeps the size shows in nothing else, as each write renews the file's time.
      if (!this.#failure && (await this.#checksumOnDisk()) !== this.#checksum) {
        this.#failure = changed(this.path, "edited");
      }
      if (this.#failure) throw this.#failure;
    } finally {
      await this.release();
    }
  }

  async release(): Promise<void> {
    clearInterval(this.#flusher);
    try {
      await this.file.close();
    } finally {
      this.#lock.release();
    }
  }

  #checkWritable(): void {
    if (this.#failure) throw this.#failure;
    if (!this.#lock.isHeld()) throw new Error(`the lock on ${this.path} was taken away`);
  }

  #look(): void {
    this.#lookedAt = performance.now();
    const found = statSync(this.path, { bigint: true, throwIfNoEntry: false });
    if (!found) this.#failure ??= changed(this.path, "removed");
    else if (found.ino !== this.#inode) this.#failure ??= changed(this.path, "replaced");
    else if (Number(found.size) !== this.#size + this.#torn) {
      this.#failure ??= changed(this.path, "edited");
    }
  }

  #flush(): void {
    if (!this.#needsFlush) return;
    this.#needsFlush = false;
    // The system reports a lost write only once, so it is kept for the next caller.
    this.file.datasync().catch((cause) => (this.#failure ??= this.#cannotWrite(cause)));
  }

  async #checksumOnDisk(): Promise<number> {
    const buffer = Buffer.allocUnsafe(CHUNK);
    let checksum = 0;
    for (let at = this.#opening; at < this.#size; ) {
      const { bytesRead } = await this.file.read(buffer, 0, Math.min(CHUNK, this.#size - at), at);
      if (bytesRead === 0) break;
      checksum = crc32(buffer.subarray(0, bytesRead), checksum);
      at += bytesRead;
    }
    return checksum;
  }

  #cannotWrite(cause: unknown): Error {
    return new Error(`cannot write to ${this.path}: ${(cause as Error).message}`, { cause });
  }
}

export function changed(path: string, how: "removed" | "replaced" | "edited"): Error {
  return new Error(`${path} was ${how} while it was in use. A rerun goes by what is there now`);
}

export function readSpan(file: FileHandle, { start, length }: Span): Buffer {
  const line = Buffer.allocUnsafe(length);
  return line.subarray(0, readSync(file.fd, line, 0, length, start));
}

export async function openRegular(path: string, flags: number): Promise<FileHandle> {
  // Without O_NONBLOCK, opening a named pipe waits for its other end.
  const file = await open(path, flags | constants.O_NONBLOCK, OWNER_ONLY);
  if ((await file.stat()).isFile()) return file;
  await file.close();
  throw new Error(`${path} is not a regular file`);
}
