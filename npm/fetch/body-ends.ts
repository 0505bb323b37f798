/** A stream gives its input tokens first. Any other usage is at the end, before at most some metadata. */
const HEAD = 4096;
const TAIL = 16_384;
/** With room to spare, so that the tail is seldom moved. */
const SIZE = HEAD + 2 * TAIL;
const MOST_SPARE = 64;

const spare: Uint8Array[] = [];
let decoder: InstanceType<typeof TextDecoder> | undefined;

/** The two ends of a body, copied as it goes by. */
export class BodyEnds {
  private bytes: Uint8Array | undefined = undefined;
  private length = 0;

  add(chunk: Uint8Array): void {
    const bytes = (this.bytes ??= spare.pop() ?? new Uint8Array(SIZE));
    if (this.length + chunk.length > SIZE) {
      const tail = chunk.subarray(-TAIL);
      if (this.length < HEAD) bytes.set(chunk.subarray(0, HEAD - this.length), this.length);
      const kept = TAIL - tail.length;
      bytes.copyWithin(HEAD, this.length - kept, this.length);
      bytes.set(tail, HEAD + kept);
      this.length = HEAD + TAIL;
    } else {
      bytes.set(chunk, this.length);
      this.length += chunk.length;
    }
  }

  /** Only once. */
  text(): string {
    const { bytes } = this;
    if (!bytes) return "";
    this.bytes = undefined;
    if (spare.length < MOST_SPARE) spare.push(bytes);
    return (decoder ??= new TextDecoder()).decode(bytes.subarray(0, this.length));
  }
}
