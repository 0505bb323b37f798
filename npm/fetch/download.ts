import { ignore } from "../api/events.ts";
import { type BodySource, withBody } from "./response.ts";

type Chunk = Uint8Array<ArrayBuffer>;
type Reader = ReadableStreamDefaultReader<Chunk>;

/** How much of a body is read ahead of its reader. */
const READ_AHEAD = 16 * 1024 * 1024;
/** What a chunk counts for at least, as each has a cost beyond its bytes. */
const LEAST_WEIGHT = 1024;
/** Browsers give these an empty body, which the constructor refuses. */
const BODILESS = [204, 205, 304];

export interface BodyObserver {
  /** Someone has begun to read a body that is still arriving. */
  onOpen(): void;
  onProgress(): void;
  /** The buffer is full, until the next progress. */
  onFull(): void;
  /** The body is over at the network: complete, failed or cancelled. */
  onEnd(): void;
}

/** `fetch` closes the connection of a response that is dropped unread, but not one we have locked. */
let dropped: FinalizationRegistry<Reader> | undefined;

/** Reads a response's body ahead into a bounded buffer, so that an unread body blocks no one. */
export class Download implements UnderlyingByteSource, BodySource {
  readonly type = "bytes";
  readonly response: Response;
  hasEnded = false;
  failure: BodySource["failure"] = undefined;
  private readonly observer: BodyObserver;
  private readonly signal: AbortSignal | undefined;
  private readonly reader: Reader | undefined = undefined;
  /** Until the stream is closed, failed or cancelled. */
  private controller: ReadableByteStreamController | undefined = undefined;
  private chunks: Chunk[] = [];
  private weight = 0;
  /** A read is waiting for the next chunk. */
  private isWanted = false;
  private isOpen = false;
  private resume: (() => void) | undefined = undefined;

  /** An abort of `signal` also ends a body that has arrived but is unread, as it does in `fetch`. */
  constructor(original: Response, observer: BodyObserver, signal: AbortSignal | undefined) {
    this.response = original;
    this.observer = observer;
    this.signal = signal;
    const { body } = original;
    if (!body?.getReader || body.locked || BODILESS.includes(original.status)) {
      this.hasEnded = true;
      return;
    }
    this.response = withBody(original, new ReadableStream(this), this);
    this.reader = body.getReader();
    // A stream takes over the memory of its chunks, and a made-up response may still be using them.
    void this.pump(this.reader, original.type !== "basic" && original.type !== "cors");
  }

  get isFull(): boolean {
    return this.weight >= READ_AHEAD;
  }

  get isUnread(): boolean {
    return this.isFull && !this.response.bodyUsed && !this.response.body?.locked;
  }

  /** Ends a body that is still arriving. Its reader gets what has arrived, and then `reason`. */
  fail(reason: unknown): void {
    if (this.hasEnded) return;
    this.failure = { reason };
    this.reader?.cancel(reason).catch(ignore);
    this.end();
  }

  start(controller: ReadableByteStreamController): void {
    this.controller = controller;
  }

  pull(): void {
    if (!this.isOpen && !this.hasEnded) this.observer.onOpen();
    this.isOpen = true;
    this.isWanted = true;
    this.serve();
  }

  cancel(reason: unknown): void {
    this.controller = undefined;
    this.chunks = [];
    this.fail(reason);
  }

  private async pump(reader: Reader, mustCopy: boolean): Promise<void> {
    try {
      for (;;) {
        const { done, value } = await reader.read();
        if (this.hasEnded) return;
        if (done) return this.end();
        if (!ArrayBuffer.isView(value))
          throw new TypeError("a response body must be made of bytes");
        if (value.length === 0) continue;
        this.chunks.push(mustCopy ? new Uint8Array(value) : value);
        this.weight += Math.max(value.length, LEAST_WEIGHT);
        this.serve();
        this.observer.onProgress();
        if (this.isFull) await this.room(reader);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  private async room(reader: Reader): Promise<void> {
    const hasRoom = new Promise<void>((resolve) => (this.resume = resolve));
    this.observer.onFull();
    if (this.isUnread && typeof FinalizationRegistry === "function") {
      (dropped ??= new FinalizationRegistry(cancel)).register(this, reader);
    }
    await hasRoom;
    this.resume = undefined;
    this.observer.onProgress();
  }

  /** Answers a waiting read, and ends the stream once nothing is left. */
  private serve(): void {
    const { controller } = this;
    if (!controller) return;
    if (this.signal?.aborted) {
      this.chunks = [];
      this.failure = { reason: this.signal.reason };
    }
    const chunk = this.isWanted && this.chunks.shift();
    if (chunk) {
      this.isWanted = false;
      this.weight -= Math.max(chunk.length, LEAST_WEIGHT);
      if (!this.isFull) this.resume?.();
      controller.enqueue(chunk);
    }
    if (!this.controller || !this.hasEnded || this.chunks.length > 0) return;
    // A failure empties the stream, which may hold part of that chunk. The next read comes back here.
    if (this.failure && chunk) return;
    this.controller = undefined;
    if (this.failure) return controller.error(this.failure.reason);
    controller.close();
    controller.byobRequest?.respond(0);
  }

  private end(): void {
    this.hasEnded = true;
    this.resume?.();
    this.serve();
    this.observer.onEnd();
  }
}

function cancel(reader: Reader): void {
  reader.cancel().catch(ignore);
}
