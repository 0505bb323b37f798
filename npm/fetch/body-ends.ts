/** A stream gives its input tokens first. Any other usage is at the end, before at most some metadata. */
const HEAD = 4096;
const TAIL = 16_384;
/** An event says what it is at its start, which is kept however long the event is. */
const EVENT_START = 1024;
/** With room to spare, so that the tail is seldom moved. */
const SIZE = HEAD + EVENT_START + 2 * TAIL;
const MOST_SPARE = 64;
const NEWLINE = 10;
/** No JSON has this byte, so what follows a gap cannot pass for part of what came before. */
const GAP = 1;

const spare: Uint8Array[] = [];
let decoder: InstanceType<typeof TextDecoder> | undefined;

export function decode(bytes: Uint8Array): string {
  return (decoder ??= new TextDecoder()).decode(bytes);
}

/** The two ends of a body, copied as it goes by. */
export class BodyEnds {
  readonly hasEvents: boolean;
  private bytes: Uint8Array | undefined = undefined;
  private length = 0;
  private decoded = "";

  constructor(hasEvents: boolean) {
    this.hasEvents = hasEvents;
  }

  add(chunk: Uint8Array): void {
    if (!this.hasEvents || chunk.length <= TAIL) return this.append(chunk);
    for (let at = 0; at < chunk.length; at += TAIL) this.append(chunk.subarray(at, at + TAIL));
  }

  /** Once the body is over. */
  text(): string {
    const { bytes } = this;
    if (!bytes) return this.decoded;
    this.bytes = undefined;
    if (spare.length < MOST_SPARE) spare.push(bytes);
    return (this.decoded = decode(bytes.subarray(0, this.length)));
  }

  private append(chunk: Uint8Array): void {
    const bytes = (this.bytes ??= spare.pop() ?? new Uint8Array(SIZE));
    if (this.length + chunk.length <= SIZE) {
      bytes.set(chunk, this.length);
      this.length += chunk.length;
      return;
    }
    const tail = chunk.subarray(-TAIL);
    if (this.length < HEAD) bytes.set(chunk.subarray(0, HEAD - this.length), this.length);
    const kept = TAIL - tail.length;
    const gap = this.hasEvents ? keepEventStart(bytes, this.length - kept) : HEAD;
    bytes[gap - 1] = GAP;
    bytes.copyWithin(gap, this.length - kept, this.length);
    bytes.set(tail, gap + kept);
    this.length = gap + TAIL;
  }
}

/** Moves the start of the line that is about to be cut at `cut` up to the head. Gives where it ends. */
function keepEventStart(bytes: Uint8Array, cut: number): number {
  const start = Math.max(0, bytes.lastIndexOf(NEWLINE, cut - 1));
  const [to, length] = [Math.min(start, HEAD), Math.min(cut - start, EVENT_START)];
  bytes.copyWithin(to, start, start + length);
  return Math.max(HEAD, to + length);
}
