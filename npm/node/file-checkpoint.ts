import { constants } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import type {
  Checkpoint,
  CheckpointRecord,
  DeadLetter,
  OpenCheckpoint,
  Stamped,
  Stored,
} from "../api/checkpoint.ts";
import { andThen, checkOptions, FUNCTION } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import { formatLine, type Header, headerLine, scan, versionOf } from "./format.ts";
import { Journal, openRegular } from "./journal.ts";
import { absolutePath } from "./path.ts";
import { type Result, Results } from "./results.ts";

/** A long run of finished items must not keep timers, signals and running calls waiting. */
const READS_PER_TURN = 256;

export interface FileCheckpointOptions<Value = unknown, Data = unknown> {
  /** Turns a worker's value into data that the file can hold. */
  encode?: ((value: Value) => Data | PromiseLike<Data>) | undefined;
  /** Turns what the file holds into a worker's value. */
  decode?: ((data: Data) => Value | PromiseLike<Value>) | undefined;
}

export interface FileCheckpoint<Value = unknown> extends Checkpoint {
  /** The result of each item that is done, read one at a time. Safe while a batch runs. */
  results(): AsyncIterableIterator<{ key: string; value: Value }>;
  /** The latest failure of each item that has yet to succeed. Safe while a batch runs. */
  deadLetters(): Promise<DeadLetter[]>;
}

/** A checkpoint in an append-only JSON Lines file, which the first batch to use it creates. */
export function fileCheckpoint<Value = unknown, Data = unknown>(
  path: string | URL,
  options: FileCheckpointOptions<Value, Data> = {},
): FileCheckpoint<Value> {
  checkOptions(options, { encode: FUNCTION, decode: FUNCTION });
  const absolute = absolutePath(path, "file");
  const { encode = same, decode = same } = options as FileCheckpointOptions;
  return {
    open: (job) => OpenFile.open(absolute, job, { encode, decode }),
    results: () => results(absolute, decode as (data: unknown) => Value),
    deadLetters: () => deadLetters(absolute),
  };
}

interface Hooks {
  encode(value: unknown): unknown;
  decode(data: unknown): unknown;
}

class OpenFile implements OpenCheckpoint {
  readonly #journal: Journal;
  readonly #results: Results;
  readonly #hooks: Hooks;
  #header!: Header;
  #reads = 0;

  static async open(path: string, job: string, hooks: Hooks): Promise<OpenFile> {
    const journal = await Journal.open(path);
    try {
      const opened = new OpenFile(journal, hooks);
      await opened.#load(job);
      return opened;
    } catch (error) {
      await journal.release();
      throw error;
    }
  }

  constructor(journal: Journal, hooks: Hooks) {
    this.#journal = journal;
    this.#results = new Results(journal.file, journal.path);
    this.#hooks = hooks;
  }

  peek(key: string): Stamped | undefined {
    return this.#results.byKey.get(key);
  }

  read(key: string): Stored | undefined | PromiseLike<Stored> {
    const result = this.#results.byKey.get(key);
    if (result === undefined) return undefined;
    if (++this.#reads % READS_PER_TURN > 0) return this.#restore(key, result);
    return nextTurn().then(() => this.#restore(key, result));
  }

  write(record: CheckpointRecord): void | PromiseLike<void> {
    this.#raiseVersion(versionOf(record));
    if (!("value" in record) || record.part) return this.#journal.append(formatLine(record));
    const { key, stamp, usage } = record;
    return andThen(this.#hooks.encode(record.value), (value) =>
      this.#journal.append(formatLine({ key, stamp, value, usage })),
    );
  }

  close(): Promise<void> {
    return this.#journal.close();
  }

  async #load(job: string): Promise<void> {
    const { file, path } = this.#journal;
    let version = 0;
    const tail = await scan(file, path, {
      job(found) {
        if (found === job) return;
        const [theirs, ours] = [found, job].map(quoted);
        throw new Error(`${path} belongs to job ${theirs}, not ${ours}. Use a file per job`);
      },
      line: (line, span) => {
        version = Math.max(version, versionOf(line));
        return this.#results.add(line, span);
      },
    });
    const fresh = headerLine(job);
    this.#header = tail.header ?? fresh.header;
    await this.#journal.keep(tail.size, this.#header.versionAt + 1);
    if (!tail.header) this.#journal.append(fresh.line);
    if (tail.needsNewline) this.#journal.append(Buffer.from("\n"));
    this.#raiseVersion(version);
  }

  /** A release that does not know a kind of record has to refuse the file, and not misread it. */
  #raiseVersion(version: number): void {
    if (version <= this.#header.version) return;
    this.#journal.overwrite(this.#header.versionAt, `${version}`);
    this.#header.version = version;
  }

  #restore(key: string, result: Result): Stored | PromiseLike<Stored> {
    const { value: data, usage } = this.#results.read(key, result);
    const value = result.isPart ? data : this.#hooks.decode(data);
    return andThen(value, (value) => ({ value, stamp: result.stamp, ...(usage && { usage }) }));
  }
}

async function* results<Value>(path: string, decode: (data: unknown) => Value) {
  const file = await openRegular(path, constants.O_RDONLY);
  try {
    const found = new Results(file, path);
    await scan(file, path, { line: (line, span) => found.add(line, span) });
    let reads = 0;
    for (const [key, result] of found.byKey) {
      if (++reads % READS_PER_TURN === 0) await nextTurn();
      if (!result.isPart) yield { key, value: await decode(found.read(key, result).value) };
    }
  } finally {
    await file.close();
  }
}

async function deadLetters(path: string): Promise<DeadLetter[]> {
  const file = await openRegular(path, constants.O_RDONLY);
  const letters = new Map<string, DeadLetter>();
  try {
    await scan(file, path, {
      line(line) {
        if ("failure" in line) letters.set(line.key, line);
        else letters.delete(line.key);
        return true;
      },
    });
  } finally {
    await file.close();
  }
  return [...letters.values()];
}

function same(value: unknown): unknown {
  return value;
}
