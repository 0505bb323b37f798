import type { FileHandle } from "node:fs/promises";
import { HAS_ADDED, type Stamped, type Stored } from "../api/checkpoint.ts";
import { type Line, parseLine, type Span } from "./format.ts";
import { changed, readSpan } from "./journal.ts";

export interface Result extends Span, Stamped {
  isPart?: true;
}

/** Where a file has the result that stands for each key. Values stay on disk until they are asked for. */
export class Results {
  readonly byKey = new Map<string, Result>();
  readonly #file: FileHandle;
  readonly #path: string;

  constructor(file: FileHandle, path: string) {
    this.#file = file;
    this.#path = path;
  }

  /** Takes the file's next line. False if no run of a batch can have written it. */
  add(line: Line, { start, length }: Span): boolean {
    const { key, stamp } = line;
    const earlier = this.byKey.get(key);
    // A result is made again under the same stamp if its list of added items has gone.
    const isRepeat = earlier && earlier.stamp === stamp && !stamp?.endsWith(HAS_ADDED);
    if ("part" in line) this.byKey.set(key, { start, length, stamp, isPart: true });
    else if (isRepeat) return false;
    else if ("value" in line) this.byKey.set(key, { start, length, stamp });
    // The item ran again because that result was out of date.
    else if ("failure" in line) this.byKey.delete(key);
    else if (earlier) earlier.stamp = stamp;
    return true;
  }

  read(key: string, result: Result): Stored {
    let line: Line | undefined;
    try {
      line = parseLine(readSpan(this.#file, result));
    } catch (error) {
      // The line was whole when it was added, so unless the system failed, it has moved.
      if ("syscall" in (error as Error)) throw error;
    }
    if (line?.key === key && "value" in line) return line;
    throw changed(this.#path, "edited");
  }
}
