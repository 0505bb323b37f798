import { Reset } from "./bodies.ts";
import type { Service } from "./service.ts";
import type { Endpoint } from "./types.ts";

/** About what a pair of sockets holds: a smaller body ends without being read. */
const BUFFERED_BYTES = 256 * 1024;

const BODILESS = [204, 205, 304];

/** Reaches `service` without a network, and fails in the ways that Node's `fetch` does. */
export function fetchFrom(service: Service, base: string): Endpoint["fetch"] {
  return async (input, init) => {
    const isRequest = typeof input === "object" && "method" in input;
    const signal = init?.signal === undefined && isRequest ? input.signal : init?.signal;
    signal?.throwIfAborted();
    // A Request leaves its listener on the signal, which would fail a test that counts them.
    const request = new Request(isRequest ? input : new URL(input, base), {
      ...init,
      signal: null,
    });

    const url = new URL(request.url);
    if (service.outages.faultAt(performance.now()) === "refuse") throw refusal(url);

    const connection = new AbortController();
    const hangUp = () => connection.abort(signal?.reason);
    const release = () => signal?.removeEventListener("abort", hangUp);
    signal?.addEventListener("abort", hangUp, { once: true });
    try {
      const { status, headers, body } = await service.serve({
        method: request.method,
        url,
        headers: Object.fromEntries(request.headers),
        text: () => (request.body ? request.text() : ""),
        signal: connection.signal,
      });
      if (typeof body === "string") release();
      const content = typeof body === "string" ? filled(body) : streamOf(body, connection, release);
      const response = new Response(BODILESS.includes(status) ? null : content, {
        status,
        headers,
      });
      return Object.defineProperty(response, "url", { value: request.url });
    } catch (error) {
      release();
      throw asNetworkError(error, "fetch failed");
    }
  };
}

/** Chromium clones a body made from a string through real I/O, which fake time would outrun. */
function filled(text: string) {
  return new ReadableStream<Uint8Array>({
    start(controller) {
      if (text !== "") controller.enqueue(new TextEncoder().encode(text));
      controller.close();
    },
  });
}

function streamOf(body: AsyncIterable<string>, connection: AbortController, release: () => void) {
  const pieces = body[Symbol.asyncIterator]();
  const { signal } = connection;
  return new ReadableStream<Uint8Array>(
    {
      start(controller) {
        if (signal.aborted) controller.error(signal.reason);
        signal.addEventListener("abort", () => controller.error(signal.reason));
      },
      async pull(controller) {
        try {
          const { done, value } = await pieces.next();
          if (!done) return controller.enqueue(new TextEncoder().encode(value));
          controller.close();
        } catch (error) {
          controller.error(asNetworkError(error, "terminated"));
        }
        release();
      },
      cancel(reason) {
        release();
        connection.abort(reason);
      },
    },
    new ByteLengthQueuingStrategy({ highWaterMark: BUFFERED_BYTES }),
  );
}

/** The address is one that is reserved for documentation. */
function refusal({ port, protocol }: URL): TypeError {
  const peer = { address: "192.0.2.1", port: Number(port || (protocol === "https:" ? 443 : 80)) };
  const cause = new Error(`connect ECONNREFUSED ${peer.address}:${peer.port}`);
  Object.assign(cause, { errno: -111, code: "ECONNREFUSED", syscall: "connect", ...peer });
  return new TypeError("fetch failed", { cause });
}

function asNetworkError(error: unknown, message: string): unknown {
  if (!(error instanceof Reset)) return error;
  const cause = Object.assign(new Error("read ECONNRESET"), {
    code: "ECONNRESET",
    syscall: "read",
  });
  return new TypeError(message, { cause });
}
