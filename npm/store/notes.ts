// A request's notes travel as the text of one hold, which any store of format 1 passes on as it is.
// Replicas that know nothing of notes read it as a pause of scope 0-0, which none of their calls has.

import { type Note, readNote, writeNote } from "../generated/wire.ts";
import type { Hold } from "./protocol.ts";

const PREFIX = "0-0-";

export function isNotes(hold: Pick<Hold, "scope">): boolean {
  return hold.scope.startsWith(PREFIX);
}

/** A note is a row of its words on the wire. Its time is counted back from the end of the hold. */
export function pack(notes: Note[], until: number): Hold {
  const ttl = Math.ceil(until);
  const rows = notes.map((note) => {
    const row: number[] = [];
    const add = (word: number | boolean) => row.push(Math.round(1000 * +word) / 1000 || 0);
    writeNote({ number: add, flag: add } as never, { ...note, at: ttl - note.at });
    return row;
  });
  return { scope: PREFIX + JSON.stringify(rows), isQuota: false, ttl };
}

export function unpack({ scope, ttl }: Hold): Note[] {
  const rows: number[][] = JSON.parse(scope.slice(PREFIX.length));
  return rows.flatMap((row) => {
    const number = () => row.shift() ?? 0;
    try {
      const note = readNote({ number, flag: () => number() !== 0 } as never);
      return { ...note, at: ttl - note.at };
    } catch {
      // It is news of a kind that a later version has added.
      return [];
    }
  });
}
