// Reads the arguments of `fetch` once, so that each attempt sends the same thing.

import type { RequestFacts } from "../driver/terms.ts";
import type { Fetch, RequestSummary } from "../types.ts";

const MAX_OUTPUT = /"(?:max_(?:completion_|output_)?tokens|maxOutputTokens)"\s*:\s*(\d{1,9})/;

export interface Prepared {
  origin: string;
  signal: AbortSignal | undefined;
  facts: RequestFacts;
  summary(): RequestSummary;
  send(fetcher: typeof fetch, signal: AbortSignal): Promise<Response>;
}

export function prepare(...[input, given]: Parameters<Fetch>): Prepared {
  const { paceline: _, ...init } = given ?? {};
  const request = typeof input === "object" && "url" in input ? input : undefined;
  const url = request?.url ?? String(input);
  const method = init.method ?? request?.method ?? "GET";
  const headers = new Headers(init.headers ?? request?.headers);
  const { body } = init;
  const text = typeof body === "string" ? body : undefined;
  const isOneShot =
    typeof body === "object" && !!body && ("getReader" in body || Symbol.asyncIterator in body);
  // Other bodies can change while they wait, and a form gets a new boundary each time it is sent.
  const needsCopy = body ? text === undefined && !isOneShot : !!request?.body;
  const original = needsCopy ? new Request(input, { ...init, signal: null }) : undefined;
  let bytes: Promise<ArrayBuffer> | undefined;

  return {
    origin: originOf(url),
    signal: (init.signal === undefined ? request?.signal : init.signal) ?? undefined,
    facts: {
      method,
      hasKey: !!headers.get("idempotency-key"),
      isOneShot,
      bytes: text?.length ?? 0,
      maxOutput: Number(text?.match(MAX_OUTPUT)?.[1] ?? 0),
    },
    summary: () => ({ url, method: method.toUpperCase(), headers, body: text }),
    async send(fetcher, signal) {
      if (!original) return fetcher(request ?? url, { ...init, headers, signal });
      const copy = await (bytes ??= original.arrayBuffer());
      return fetcher(request ?? url, { ...init, headers: original.headers, body: copy, signal });
    },
  };
}

/** A URL that does not parse is left for `fetch` to refuse, or to resolve in its own way. */
function originOf(url: string): string {
  try {
    return new URL(url, globalThis.location?.href).origin;
  } catch {
    return "";
  }
}
