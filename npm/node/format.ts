// The checkpoint file: a header line, then one line for each time an item ended.

import type { FileHandle } from "node:fs/promises";
import type { CheckpointRecord, DeadLetter, Part } from "../api/checkpoint.ts";
import { isObject } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import type { Usage } from "../api/usage.ts";
import { decode } from "./decode.ts";
import { encode } from "./encode.ts";

/** Version 2 added stamps, and 3 parts. Every line of one version is a line of the next. */
const VERSIONS = [1, 2, 3];
/** A header this far down is still recognised, so as to say that it is out of place. */
const MOST_STRAY_LINES = 100;
/** Half of the longest string V8 can hold. */
const MAX_LINE = 256 * 2 ** 20;
export const CHUNK = 2 ** 20;
const NEWLINE = 0x0a;

/** A record or, as release 0.1.0 wrote, the stamp that an earlier record without one has taken on. */
export type Line = CheckpointRecord | { key: string; stamp: string };

/** Where a line is in its file. */
export interface Span {
  start: number;
  length: number;
}

export interface Visitor {
  job?(job: string): void;
  /** Returns false if the key is already done, which no run of a batch can have written. */
  line(line: Line, span: Span): boolean;
}

export interface Header {
  version: number;
  /** Where in the file the version's one digit is. */
  versionAt: number;
}

/** What a writer must know to carry on. */
export interface Tail {
  /** The bytes worth keeping: all but a torn last line. */
  size: number;
  header: Header | undefined;
  needsNewline: boolean;
}

/** A file has the lowest version that its records allow, so that as many releases as can will open it. */
export function headerLine(job: string): { line: Buffer; header: Header } {
  const line = Buffer.from(`${JSON.stringify({ paceline: "checkpoint", version: 2, job })}\n`);
  return { line, header: { version: 2, versionAt: versionAt(line) } };
}

export function versionOf(line: Line): number {
  return "part" in line ? 3 : line.stamp === undefined ? 1 : 2;
}

export function formatLine(record: Line): Buffer {
  const json = "value" in record ? { ...record, value: encode(record.value) } : record;
  const line = Buffer.from(`${JSON.stringify(json)}\n`);
  if (line.length > MAX_LINE) throw new RangeError("its value takes more than 256 MiB");
  return line;
}

/** Drops a byte order mark, and throws on bytes that are not UTF-8. */
const utf8 = new TextDecoder("utf-8", { fatal: true });

export function parseLine(line: Uint8Array): Line {
  return toLine(JSON.parse(utf8.decode(line)));
}

/** Reads and checks a whole file in one pass, holding one line at a time. */
export async function scan(file: FileHandle, path: string, visit: Visitor): Promise<Tail> {
  const tail: Tail = { size: 0, header: undefined, needsNewline: false };
  let number = 0;
  /** A line that is not JSON: torn if it proves to be the last, and damage otherwise. */
  let broken: Error | undefined;
  /** Lines before any header that are not records, and whether there are any at all. */
  let strays = 0;
  let isHeaderLate = false;

  const damaged = (why: string) =>
    new Error(`${path}, line ${number} is damaged (${why}). Delete the line to run its item again`);
  const foreign = () =>
    new Error(
      `${path} is not a paceline checkpoint: it must be JSON Lines in UTF-8, ended by LF or CRLF, with a header first`,
    );

  const take = (line: Buffer, start: number, ended: boolean) => {
    number++;
    let json: unknown;
    try {
      const text = utf8.decode(line).trim();
      if (text === "") return;
      json = JSON.parse(text);
    } catch {
      if (tail.header) {
        if (broken) throw broken;
        broken = damaged("it is not JSON");
        if (!isUnfinished(line.toString(), ended)) throw broken;
        return;
      }
      if (!broken && isTornHeader(line) && isUnfinished(line.toString(), ended)) {
        return void (broken = foreign());
      }
    }
    if (broken) throw broken;

    if (tail.header) {
      let record: Line;
      try {
        record = toLine(json);
      } catch (error) {
        throw damaged((error as Error).message);
      }
      if (!visit.line(record, { start, length: line.length })) {
        const key = quoted(record.key);
        throw new Error(`${path}, line ${number} has the duplicate key ${key}. Delete one of them`);
      }
    } else {
      const header = headerOf(json, path);
      if (!header) {
        isHeaderLate = true;
        // A file that has been sorted has its header after all its records.
        if (!("key" in Object(json)) && ++strays > MOST_STRAY_LINES) throw foreign();
        return;
      }
      if (isHeaderLate) {
        throw new Error(`${path} has its header on line ${number}. Move it to the first line`);
      }
      visit.job?.(header.job);
      tail.header = { version: header.version, versionAt: start + versionAt(line) };
    }
    tail.size = start + line.length + Number(ended);
    tail.needsNewline = !ended;
  };

  await eachLine(file, take, () => {
    number++;
    return tail.header ? damaged("it is longer than 256 MiB") : foreign();
  });
  if (isHeaderLate) throw foreign();
  return tail;
}

async function eachLine(
  file: FileHandle,
  take: (line: Buffer, start: number, ended: boolean) => void,
  tooLong: () => Error,
): Promise<void> {
  let parts: Buffer[] = [];
  let start = 0;
  for (let position = 0; ; ) {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK), 0, CHUNK, position);
    if (bytesRead === 0) break;
    const chunk = buffer.subarray(0, bytesRead);
    let from = 0;
    for (let to = chunk.indexOf(NEWLINE); to !== -1; to = chunk.indexOf(NEWLINE, from)) {
      const end = chunk.subarray(from, to);
      take(parts.length === 0 ? end : Buffer.concat([...parts, end]), start, true);
      parts = [];
      from = to + 1;
      start = position + from;
    }
    if (from < bytesRead) parts.push(chunk.subarray(from));
    position += bytesRead;
    if (position - start > MAX_LINE) throw tooLong();
  }
  if (parts.length > 0) take(Buffer.concat(parts), start, false);
}

/** Whether a write that stopped short could have left `line`. If so it holds no whole record. */
function isUnfinished(line: string, ended: boolean): boolean {
  // An editor may have ended a torn line, but it still begins as a record does.
  if (ended && !line.trimStart().startsWith("{")) return false;
  let depth = 0;
  let quoted = false;
  for (let at = 0; at < line.length; at++) {
    const character = line[at];
    if (character === "\\") at++;
    else if (character === '"') quoted = !quoted;
    else if (!quoted && character === "{") depth++;
    else if (!quoted && character === "}" && --depth === 0) return false;
  }
  return true;
}

/** Anything else that is not JSON is somebody's file, and must not be cut off as torn. */
function isTornHeader(line: Buffer): boolean {
  const opening = '{"paceline":"checkpoint","version":';
  return opening.startsWith(line.toString("utf8", 0, 64).trim().slice(0, opening.length));
}

function headerOf(header: unknown, path: string): { job: string; version: number } | undefined {
  const { paceline, version, job } = Object(header) as Record<string, unknown>;
  if (paceline !== "checkpoint") return undefined;
  if (typeof version === "number" && version > VERSIONS.length) {
    throw new Error(
      `${path} has format version ${version}, newer than the ${VERSIONS.length} this release reads. ` +
        "Upgrade paceline",
    );
  }
  if (VERSIONS.includes(version as number) && typeof job === "string")
    return { job, version: version as number };
  throw new Error(`${path} has a damaged header: its version must be a number, and its job text`);
}

function versionAt(header: Buffer): number {
  return /^.*?"version"\s*:\s*/s.exec(header.toString("latin1"))![0].length;
}

function toLine(json: unknown): Line {
  const { key, stamp, part, value, usage, failure, paceline } = Object(json) as Record<
    string,
    unknown
  >;
  if (paceline) throw new Error("it is a second header");
  if (typeof key !== "string") throw new Error("it has no key");
  if (stamp !== undefined && typeof stamp !== "string") throw new Error("its stamp is not text");
  if (part && value !== undefined) return { key, stamp, part: part as Part, value: decode(value) };
  const used = isObject(usage) && { usage: usage as Usage };
  if (value !== undefined) return { key, stamp, value: decode(value), ...used };
  if (isObject(failure)) return { key, failure, ...(stamp && { stamp }) } as DeadLetter;
  if (stamp && Object.keys(json as object).length === 2) return { key, stamp };
  throw new Error("it has neither a value nor a failure");
}
