// A request's notes travel as the text of one hold, which any store of format 1 passes on as it is.
// Replicas that know nothing of notes read it as a pause of scope 0-0, which none of their calls has.

import { type Note, TOPICS } from "../generated/wire.ts";
import type { Hold } from "./protocol.ts";

const PREFIX = "0-0-";

/** Its time is counted back from the hold's end, which is the one time that a store keeps. */
type Row = [from: number, high: number, low: number, lane: number, Note["topic"], ...number[]];

export function isNotes(hold: Hold): boolean {
  return hold.scope.startsWith(PREFIX);
}

export function pack(notes: Note[], until: number): Hold {
  const ttl = Math.ceil(until);
  const rows = notes.map(({ from, scope, isRequest, topic, at, amount }): Row => {
    const before = Math.round(10 * (ttl - at)) / 10;
    return [from, scope.high, scope.low, +isRequest, topic, before, amount];
  });
  return { scope: PREFIX + JSON.stringify(rows), isQuota: false, ttl };
}

/** Leaves out the topics of later versions. */
export function unpack({ scope, ttl }: Hold): Note[] {
  const rows: Row[] = JSON.parse(scope.slice(PREFIX.length));
  return rows
    .filter((row) => TOPICS.includes(row[4]))
    .map(([from, high, low, lane, topic, before = 0, amount = 0]) => ({
      from,
      scope: { high, low },
      isRequest: lane === 1,
      topic,
      at: ttl - before,
      amount,
    }));
}
