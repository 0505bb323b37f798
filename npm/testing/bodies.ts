import type { Fields } from "./dialects.ts";
import { split } from "./models/text.ts";
import { sleep } from "./sleep.ts";
import type { VendorOptions, VendorRequest } from "./types.ts";

export interface Content {
  headers: Fields;
  body: string | AsyncIterable<string>;
}

/** Thrown to make a transport drop the connection. */
export class Reset extends Error {}

type Signal = AbortSignal | undefined;
type Break = "stall" | "cut" | "end";

const PIECE = 64 * 1024;

export function whole(value: unknown): Content & { body: string } {
  return typeof value === "string"
    ? { headers: { "content-type": "text/plain" }, body: value }
    : { headers: { "content-type": "application/json" }, body: JSON.stringify(value ?? null) };
}

/** For a path that is no model's. */
export function success(request: VendorRequest, options: VendorOptions, signal: Signal): Content {
  const { reply, bytes, stream } = options;
  if (bytes !== undefined) {
    return { headers: { "content-type": "text/plain" }, body: filler(bytes) };
  }
  const { headers, body } = whole(reply ? reply(request) : { path: request.path });
  return { headers, body: stream ? drip(split(body, stream.chunks), stream.every, signal) : body };
}

/** An answer that starts well and then goes quiet, loses its connection, or just ends. */
export function broken(fault: Break, signal: Signal): Content {
  async function* body() {
    yield "{";
    await breakOff(fault, signal);
  }
  return { headers: { "content-type": "application/json" }, body: body() };
}

export async function breakOff(fault: Break, signal: Signal): Promise<void> {
  await sleep(fault === "stall" ? Infinity : 1, signal);
  if (fault !== "end") throw new Reset();
}

async function* drip(pieces: string[], every: number, signal: Signal): AsyncGenerator<string> {
  for (const piece of pieces) {
    await sleep(every, signal);
    yield piece;
  }
}

async function* filler(bytes: number): AsyncGenerator<string> {
  const piece = "x".repeat(Math.min(PIECE, bytes));
  for (let left = bytes; left > 0; left -= PIECE) yield piece.slice(0, left);
}
