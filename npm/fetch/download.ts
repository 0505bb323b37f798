import { codeOf, PacelineError } from "../api/errors.ts";
import { ignore } from "../api/events.ts";
import { isWorkers } from "../runtime/workers.ts";
import { ReadAhead } from "./read-ahead.ts";
import { type BodySource, withBody } from "./response.ts";

type Chunk = Uint8Array<ArrayBuffer>;
type Reader = ReadableStreamDefaultReader<Chunk>;

/** What a chunk counts for at least, as each has a cost beyond its bytes. */
const LEAST_WEIGHT = 1024;
/** For how long reads may be only those with which a pipe fills its own queues. */
const FIRST_READS = 20;
/** Browsers give these an empty body, which the constructor refuses. */
const BODILESS = [204, 205, 304];

export interface BodyObserver {
  /** Someone has begun to read it. */
  onOpen(): void;
  /** Before anyone else has it. */
  onChunk(chunk: Uint8Array): void;
  onProgress(): void;
  /** The buffer is full, until the next progress. */
  onFull(): void;
  /** The last byte has arrived. Gives an error for the reader if the body is not whole for all that. */
  onLastByte(): Error | undefined;
  /** The provider or the network has failed to deliver the whole body. */
  onBreak(reason: unknown): void;
  /** The body is over at the network: complete, failed or cancelled. */
  onEnd(): void;
}

/** What a download has that the garbage collector would not give back. It must not lead to the download. */
class Holdings extends ReadAhead {
  /** Until the body has ended at the network. */
  reader: Reader | undefined = undefined;
}

/** `fetch` closes the connection of a response that is dropped unread, but not one we have locked. */
const dropped =
  globalThis.FinalizationRegistry &&
  new FinalizationRegistry((held: Holdings) => {
    held.set(0);
    held.reader?.cancel().catch(ignore);
  });

/** Reads a response's body ahead into a bounded buffer, so that an unread body blocks no one. */
export class Download implements UnderlyingByteSource, BodySource {
  readonly type = "bytes";
  /** Not in the standard. On Workers, R2 refuses a stream of unknown length. */
  readonly expectedLength: number | undefined = undefined;
  readonly response: Response;
  hasEnded = false;
  failure: BodySource["failure"] = undefined;
  private readonly observer: BodyObserver;
  private readonly signal: AbortSignal | undefined;
  private readonly held = new Holdings();
  private isRegistered = false;
  /** Until the stream is closed, failed or cancelled. */
  private controller: ReadableByteStreamController | undefined = undefined;
  private chunks: Chunk[] = [];
  /** A read is waiting for the next chunk. */
  private isWanted = false;
  private isOpen = false;
  private firstFullAt: number | undefined = undefined;
  /** Its reader has shown that it is only slow. */
  private hasComeBack = false;
  private resume: (() => void) | undefined = undefined;

  /** An abort of `signal` also ends a body that has arrived but is unread, as it does in `fetch`. */
  constructor(original: Response, observer: BodyObserver, signal: AbortSignal | undefined) {
    this.response = original;
    this.observer = observer;
    this.signal = signal;
    const { body, headers } = original;
    if (!body?.getReader || body.locked || BODILESS.includes(original.status)) {
      this.hasEnded = true;
      return;
    }
    // The length of a compressed body is not that of its stream.
    if (isWorkers() && !headers.has("content-encoding")) {
      this.expectedLength = Number(headers.get("content-length")) || undefined;
    }
    this.response = withBody(original, new ReadableStream(this), this);
    this.held.reader = body.getReader();
    // A stream takes over the memory of its chunks, and a made-up response may still be using them.
    void this.pump(this.held.reader, original.type !== "basic" && original.type !== "cors");
  }

  get isFull(): boolean {
    return this.resume !== undefined;
  }

  /** Of a full one. A pipe claims a body at once, though its far end may wait for other requests. */
  get isUnread(): boolean {
    return !this.isClaimed || (this.held.isCrowdedOut && !this.hasComeBack);
  }

  get isClaimed(): boolean {
    return this.response.bodyUsed || !!this.response.body?.locked;
  }

  /** Ends a body that is still arriving. Its reader gets what has arrived, and then `reason`. */
  fail(reason: unknown): void {
    if (this.hasEnded) return;
    this.failure = { reason };
    this.held.reader?.cancel(reason).catch(ignore);
    this.end();
  }

  /** As `fail`, for a fault of the provider or the network. */
  break(reason: unknown): void {
    if (!this.hasEnded && !this.signal?.aborted) this.observer.onBreak(reason);
    this.fail(reason);
  }

  /**
   * As `fail`, for an abort that the reader did not ask for. SDKs take any abort for their own
   * caller's, and end their stream as if it were complete.
   */
  cut(cause: unknown): void {
    const message = "the response body was cut short by an abort";
    this.fail(codeOf(cause) ? cause : new PacelineError("ABORTED", message, { cause }));
  }

  start(controller: ReadableByteStreamController): void {
    this.controller = controller;
  }

  pull(): void {
    if (!this.isOpen) this.observer.onOpen();
    this.isOpen = true;
    this.isWanted = true;
    if (this.isFull) this.hasComeBack ||= performance.now() > this.firstFullAt! + FIRST_READS;
    this.resume?.();
    this.serve();
  }

  cancel(reason: unknown): void {
    this.controller = undefined;
    this.empty();
    this.fail(reason);
  }

  private async pump(reader: Reader, mustCopy: boolean): Promise<void> {
    try {
      for (;;) {
        while (this.held.isFull && !this.isWanted && !this.hasEnded) await this.room();
        const { done, value } = await reader.read();
        if (this.hasEnded) return;
        if (done) {
          const shortfall = this.observer.onLastByte();
          return shortfall ? this.break(shortfall) : this.end();
        }
        if (!ArrayBuffer.isView(value))
          throw new TypeError("a response body must be made of bytes");
        if (value.length === 0) continue;
        this.observer.onChunk(value);
        this.chunks.push(mustCopy ? new Uint8Array(value) : value);
        this.weigh(value, 1);
        this.serve();
        if (this.held.isCounted) this.register();
        this.observer.onProgress();
      }
    } catch (error) {
      // The wrapped `fetch` may have a signal of its own.
      if ((error as Error | undefined)?.name === "AbortError") this.cut(error);
      else this.break(error);
    }
  }

  private async room(): Promise<void> {
    const hasRoom = new Promise<void>((resolve) => (this.resume = resolve));
    this.firstFullAt ??= performance.now();
    this.observer.onFull();
    this.register();
    await hasRoom;
    this.resume = undefined;
    this.observer.onProgress();
  }

  /** Answers a waiting read, and ends the stream once nothing is left. */
  private serve(): void {
    const { controller } = this;
    if (!controller) return;
    if (this.signal?.aborted) {
      this.empty();
      this.failure = { reason: this.signal.reason };
    }
    const chunk = this.isWanted && this.chunks.shift();
    if (chunk) {
      this.isWanted = false;
      this.weigh(chunk, -1);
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
    this.held.reader = undefined;
    // With no word of when it is dropped, it would count for ever.
    if (!dropped) this.held.set(0);
    this.resume?.();
    this.serve();
    this.observer.onEnd();
  }

  private weigh(chunk: Chunk, sign: number): void {
    this.held.set(this.held.weight + sign * Math.max(chunk.length, LEAST_WEIGHT));
  }

  private empty(): void {
    this.chunks = [];
    this.held.set(0);
  }

  /** Only once it holds something, as most bodies are read as fast as they come. */
  private register(): void {
    if (!this.isRegistered) dropped?.register(this, this.held);
    this.isRegistered = true;
  }
}
