// Reads the arguments of `fetch` once, so that each attempt sends the same thing.

import type { RequestFacts } from "../driver/terms.ts";
import type { Fetch, RequestSummary } from "../types.ts";

const MAX_OUTPUT = /"(?:max_(?:completion_|output_)?tokens|maxOutputTokens)"\s*:\s*(\d{1,9})/;

/** Parsing a URL costs as much as scheduling its request, and most share the origin of the last. */
let lastOrigin = "null";

export interface Prepared {
  origin: string;
  signal: AbortSignal | undefined;
  facts: RequestFacts;
  header(name: string): string | null | undefined;
  summary(): RequestSummary;
  send(fetcher: typeof fetch, signal: AbortSignal): Promise<Response>;
}

export function prepare(...[input, given]: Parameters<Fetch>): Prepared {
  const request = typeof input === "object" && "method" in input ? input : undefined;
  const url = request?.url ?? String(input);
  const init = copyOf(given, request);
  const method = String(init.method ?? request?.method ?? "GET");
  const body = init.body ?? request?.body;
  const text = typeof body === "string" ? body : undefined;
  const snapshot = body && text === undefined ? snapshotOf(init.body, request) : undefined;

  const named = init.headers ?? request?.headers ?? (snapshot && {});
  const headers = named && (init.headers = new Headers(named));
  const type = snapshot?.headers.get("content-type");
  if (type && init.body && !headers!.has("content-type")) headers!.set("content-type", type);

  let bytes: Promise<ArrayBuffer> | undefined;
  return {
    origin: originOf(url),
    signal: (init.signal === undefined ? request?.signal : init.signal) ?? undefined,
    facts: {
      method,
      hasKey: !!headers?.get("idempotency-key"),
      isOneShot: !!body && text === undefined && !snapshot && !isBlob(body),
      bytes: text?.length ?? 0,
      maxOutput: Number(text?.match(MAX_OUTPUT)?.[1] ?? 0),
    },
    header: (name) => headers?.get(name),
    summary: () => ({
      url,
      method: method.toUpperCase(),
      headers: new Headers(headers),
      body: text,
    }),
    send(fetcher, signal) {
      if (!snapshot) return fetcher(request ?? url, { ...init, signal });
      bytes ??= snapshot.arrayBuffer();
      return bytes.then((body) => fetcher(request ?? url, { ...init, body, signal }));
    },
  };
}

/** With inherited members too, since a `Request` may serve as the options of another. */
function copyOf(given: RequestInit | undefined, request: Request | undefined): RequestInit {
  // Passing any options at all, as we must, resets these two.
  const init: Record<string, unknown> = request?.referrerPolicy
    ? { referrerPolicy: request.referrerPolicy }
    : {};
  if (typeof request?.referrer === "string") init.referrer = request.referrer;
  for (const name in given) {
    const value = given[name as keyof RequestInit];
    if (name !== "paceline" && value !== undefined) init[name] = value;
  }
  return init;
}

/**
 * The body as it is now, if it can be sent again but not as it stands: bytes can change while they
 * wait, a form gets a new boundary each time, and a `Request` can be read only once.
 */
function snapshotOf(body: RequestInit["body"], request?: Request): Request | Response | undefined {
  if (body === undefined || body === null) return unlessStreamed(request!);
  const isBytes = ArrayBuffer.isView(body) || tagOf(body) === "ArrayBuffer";
  const isForm = body instanceof FormData || body instanceof URLSearchParams;
  return isBytes || isForm ? new Response(body) : undefined;
}

/** Takes over the request's body. The standard refuses this mode for a body made from a stream. */
function unlessStreamed(request: Request): Request | undefined {
  try {
    const Class = request.constructor as typeof Request;
    return new Class(request, {
      method: "POST",
      mode: "no-cors",
      redirect: "follow",
      signal: null,
    });
  } catch {
    return undefined;
  }
}

/** A blob never changes, and may be a file too large to hold in memory. */
function isBlob(body: unknown): boolean {
  return ["Blob", "File"].includes(tagOf(body));
}

/** The same in every realm and implementation. */
function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/** A URL that does not parse is left for `fetch` to refuse, or to resolve in its own way. */
function originOf(url: string): string {
  if (url.startsWith(lastOrigin) && url[lastOrigin.length] === "/") return lastOrigin;
  try {
    return (lastOrigin = new URL(url, globalThis.location?.href).origin);
  } catch {
    return "";
  }
}
