// Reads the arguments of `fetch` once, so that each attempt sends the same thing.

import { noteCredentials } from "../api/redact.ts";
import type { Fetch, RequestSummary } from "../api/types.ts";
import { readRequest } from "../engine/queries.ts";
import type { Form } from "../generated/wire.ts";
import type { RequestFacts } from "../runtime/ports.ts";
import { isMcpCall } from "./clients.ts";
import { contentOf } from "./content.ts";
import { keepBody } from "./upload.ts";

/** Parsing a URL costs as much as scheduling its request, and most share the origin of the last. */
let lastOrigin = "null";

type Input = Parameters<Fetch>[0];

/** What is sent in place of a request's own. */
export interface Destination {
  url: string;
  headers: Headers;
  body?: string;
  model?: string | undefined;
}

export interface Prepared {
  url: string;
  origin: string;
  /** The sort of answer that it expects. Like the next two, it is known once its `facts` are. */
  form: Form;
  /** Its body, if that is a JSON object. */
  json: string | undefined;
  /** It has a body of any other sort. */
  hasOpaqueBody: boolean;
  signal: AbortSignal | undefined;
  /** Those that the caller gave with the request, as against a limiter's or a task's. */
  ownSignals: unknown[];
  /** A promise if the body is inside a `Request`, and has to be read first. */
  facts(): RequestFacts | Promise<RequestFacts>;
  header(name: string): string | null | undefined;
  summary(): RequestSummary;
  readonly headers: Headers | undefined;
  send(fetcher: typeof fetch, signal: AbortSignal, to?: Destination): Promise<Response>;
}

export function prepare(...[input, given]: Parameters<Fetch>): Prepared {
  const [request, url] = [requestOf(input), urlOf(input)];
  const init = copyOf(given, request);
  const method = String(init.method ?? request?.method ?? "GET");
  const text = typeof init.body === "string" ? init.body : undefined;
  const { isOneShot, type, read } = keepBody(init.body, request);

  const named = init.headers ?? request?.headers ?? (type ? {} : undefined);
  const headers = named && (init.headers = new Headers(named));
  if (type && !headers!.has("content-type")) headers!.set("content-type", type);
  const credential = headers ? noteCredentials(headers) : "";

  const signal = signalOf(input, given);
  let kept: Promise<BodyInit> | undefined;
  const keptBody = () => (kept ??= read!(!!headers?.has("content-type")));
  const factsOf = (body: unknown): RequestFacts => {
    const { text, fileBytes, fileType } = contentOf(body, headers);
    const { form, model, labels, estimate } = readRequest({
      url,
      credential,
      text,
      fileBytes,
      fileType,
    });
    const hasBody = !!(body || read || isOneShot);
    const isJson = /^\s*\{/.test(text) && !(body instanceof FormData);
    prepared.form = form;
    prepared.json = isJson ? text : undefined;
    prepared.hasOpaqueBody = hasBody && !isJson;
    return {
      method,
      hasIdempotencyKey: !!headers?.get("idempotency-key"),
      hasOneShotBody: isOneShot,
      mayCallBack: isJson && isMcpCall(headers, text),
      hasBody,
      model,
      labels,
      estimate,
    };
  };
  const prepared: Prepared = {
    url,
    form: "data",
    json: undefined,
    hasOpaqueBody: false,
    origin: originOf(url),
    signal,
    ownSignals: [signal, given?.paceline?.signal],
    facts: () =>
      read && !init.body && /json|^text\//.test(headers?.get("content-type") ?? "")
        ? // A body that cannot be read fails its attempt, as in `fetch`.
          keptBody().then(factsOf, () => factsOf(undefined))
        : factsOf(init.body),
    headers,
    header: (name) => headers?.get(name),
    summary: () => ({
      url,
      method: method.toUpperCase(),
      headers: new Headers(headers),
      body: text,
    }),
    send(fetcher, signal, to) {
      const target = to?.url ?? request ?? url;
      const whole = to ? { ...optionsOf(request), ...init, headers: to.headers } : init;
      if (to?.body) return fetcher(target, { ...whole, body: to.body, signal });
      if (!read) return fetcher(target, { ...whole, signal });
      return keptBody().then((body) => fetcher(target, { ...whole, body, signal }));
    },
  };
  return prepared;
}

/** What a `Request` would have brought with it, had its URL not been replaced. */
function optionsOf(request: Request | undefined): RequestInit {
  if (!request) return {};
  const { method, redirect, credentials, cache, integrity, keepalive, bodyUsed, body } = request;
  const stream = body && !bodyUsed && { body, duplex: "half" };
  return { method, redirect, credentials, cache, integrity, keepalive, ...stream };
}

export function urlOf(input: Input): string {
  return requestOf(input)?.url ?? String(input);
}

export function signalOf(input: Input, init: RequestInit | undefined): AbortSignal | undefined {
  return (init?.signal === undefined ? requestOf(input)?.signal : init.signal) ?? undefined;
}

function requestOf(input: Input): Request | undefined {
  return typeof input === "object" && "method" in input ? input : undefined;
}

/** With inherited members too, since a `Request` may serve as the options of another. */
function copyOf(given: RequestInit | undefined, request: Request | undefined): RequestInit {
  // Passing any options at all, as we must, resets these two.
  const init: Record<string, unknown> = request?.referrerPolicy
    ? { referrerPolicy: request.referrerPolicy }
    : {};
  if (typeof request?.referrer === "string") init.referrer = request.referrer;
  // Bun ends any silence after 300 s, which would cut a longer `timeout` short.
  if ("Bun" in globalThis) init.timeout = false;
  for (const name in given) {
    const value = given[name as keyof RequestInit];
    if (name !== "paceline" && value !== undefined) init[name] = value;
  }
  return init;
}

/** A URL that does not parse is left for `fetch` to refuse, or to resolve in its own way. */
export function originOf(url: string): string {
  if (url.startsWith(lastOrigin) && url[lastOrigin.length] === "/") return lastOrigin;
  try {
    return (lastOrigin = new URL(url, globalThis.location?.href).origin);
  } catch {
    return "";
  }
}
