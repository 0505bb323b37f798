import { ignore } from "../events.ts";

/** How much of a body is read ahead of its reader. */
const READ_AHEAD = 16 * 1024 * 1024;

export interface BodyObserver {
  onProgress(): void;
  onUnread(): void;
  /** The body is over at the network: complete, failed or cancelled. */
  onEnd(): void;
}

/** Reads a response's body ahead into a bounded buffer, so that an unread body blocks no one. */
export class Download {
  response: Response;
  hasEnded = false;
  private readonly original: Response;
  private readonly observer: BodyObserver;
  private readonly reader: ReadableStreamDefaultReader<Uint8Array<ArrayBuffer>> | undefined;
  private controller: ReadableByteStreamController | undefined;
  private resume: (() => void) | undefined;

  constructor(original: Response, observer: BodyObserver) {
    this.original = this.response = original;
    this.observer = observer;
    this.reader = original.body?.getReader?.();
    this.hasEnded = !this.reader;
    if (!this.reader) return;
    const source: UnderlyingByteSource = {
      type: "bytes",
      start: (controller) => void (this.controller = controller),
      pull: () => this.resume?.(),
      cancel: (reason) => this.end(reason),
    };
    const body = new ReadableStream(source, { highWaterMark: READ_AHEAD });
    this.response = like(original, new Response(body, original));
    void this.pump(this.reader, body);
  }

  get isFull(): boolean {
    return this.resume !== undefined;
  }

  withHeader(name: string, value: string): Response {
    const { status, statusText, body } = this.response;
    const headers = new Headers(this.response.headers);
    headers.set(name, value);
    return like(this.original, new Response(body, { status, statusText, headers }));
  }

  /** Ends a body that is still arriving. One that is complete stays readable. */
  fail(reason: unknown): void {
    if (this.hasEnded) return;
    this.controller?.error(reason);
    this.end(reason);
  }

  private async pump(reader: NonNullable<Download["reader"]>, body: ReadableStream): Promise<void> {
    try {
      const controller = this.controller!;
      for (;;) {
        const { done, value } = await reader.read();
        if (this.hasEnded) return;
        if (done) break;
        if (value.length > 0) controller.enqueue(new Uint8Array(value));
        this.observer.onProgress();
        if (controller.desiredSize! > 0) continue;
        if (!body.locked) this.observer.onUnread();
        await new Promise<void>((resolve) => (this.resume = resolve));
        this.resume = undefined;
        this.observer.onProgress();
      }
      controller.close();
      controller.byobRequest?.respond(0);
      this.end(undefined);
    } catch (error) {
      this.fail(error);
    }
  }

  private end(reason: unknown): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.reader?.cancel(reason).catch(ignore);
    this.resume?.();
    this.observer.onEnd();
  }
}

/** Gives `copy`, and its clones, the properties that a constructor cannot. */
function like(original: Response, copy: Response): Response {
  return Object.defineProperties(copy, {
    url: { value: original.url },
    redirected: { value: original.redirected },
    type: { value: original.type },
    clone: { value: () => like(original, Response.prototype.clone.call(copy)) },
  });
}
