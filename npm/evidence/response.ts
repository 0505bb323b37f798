import type { Evidence } from "./evidence.ts";
import { attempt, MAX_BODY, sortedHeaderText } from "./text.ts";

/** How long an error body may take. Its verdict, and so the pause, waits for it. */
const PEEK_TIME = 1000;

/** Node's `fetch` cancels a response's body once its clone has been garbage-collected. */
const clones = new WeakMap<Response, Response>();

/**
 * By shape, because `instanceof` would miss other implementations, and because naming the global
 * makes Node load its whole HTTP client.
 */
export function isResponse(value: unknown): value is Response {
  if (typeof value !== "object" || value === null) return false;
  const candidate = value as Partial<Response>;
  try {
    return (
      typeof candidate.clone === "function" &&
      typeof candidate.status === "number" &&
      typeof candidate.headers?.get === "function"
    );
  } catch {
    return false;
  }
}

/**
 * A `Response` that has become a rejection's reason stays the same object, but prints as its status
 * and not as `[object Response]`. Its URL is left out, since that may hold a key.
 */
export function makePrintable(reason: unknown): void {
  if (!isResponse(reason)) return;
  attempt(() => {
    if (!String(reason).startsWith("[object ")) return;
    const value = () => `HTTP ${reason.status}`;
    Object.defineProperty(reason, "toString", { value, configurable: true, writable: true });
  });
}

/** The status and headers of `response`. Its body is not touched. */
export function evidenceOfHead(response: Response): Evidence {
  // A test double may have only the members that its own test reads.
  const headers = attempt(() => sortedHeaderText(response.headers)) ?? "";
  const status = attempt(() => response.status) ?? 0;
  return { status, headers, body: "", error: "", sources: [response] };
}

/** The failed answer behind `evidence`, if its client has left the body for us to look at. */
export function unreadFailure(evidence: Evidence): Response | undefined {
  return evidence.status >= 400 && !evidence.body ? evidence.sources.find(isResponse) : undefined;
}

/**
 * The start of an error answer's body, which stays readable: whatever of the first 64 KiB arrives
 * within a second. Never rejects.
 */
export async function peekBody(response: Response): Promise<string> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  let text = "";

  async function read(clone: Response): Promise<void> {
    // node-fetch and polyfills have no web stream.
    if (!clone.body?.getReader) return void (text = await clone.text());
    reader = clone.body.getReader();
    const decoder = new TextDecoder();
    for (let room = MAX_BODY; room > 0; ) {
      const { done, value } = await reader.read();
      if (done) return;
      text += decoder.decode(value.subarray(0, room), { stream: true });
      // An empty chunk counts too, or a stream of them would keep the timer from ever running.
      room -= value.length || 1;
    }
  }

  try {
    if (response.body === null) return "";
    const clone = response.clone();
    clones.set(response, clone);
    await Promise.race([read(clone), new Promise((end) => (timer = setTimeout(end, PEEK_TIME)))]);
  } catch {
    // A used or broken body is no hint, and its owner meets the failure on reading it.
  }
  clearTimeout(timer);
  // Not awaited: one branch of a tee is not cancelled until the other is.
  cancel(() => reader);
  return typeof text === "string" ? text.slice(0, MAX_BODY) : "";
}

/** An answer that is passed over must not keep its connection. */
export function discard(result: unknown): void {
  if (isResponse(result)) cancel(() => result.body);
}

function cancel(stream: () => { cancel(): Promise<void> } | null | undefined): void {
  attempt(() =>
    stream()
      ?.cancel()
      .catch(() => {}),
  );
}
