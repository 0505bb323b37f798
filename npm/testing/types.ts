import type { DialectName } from "./dialects.ts";
import type { VendorLimit } from "./limits.ts";

/** The vendor's record of one request. Times are `performance.now()`. */
export interface VendorRequest {
  /** Its place in the order of arrival, from 0. */
  index: number;
  method: string;
  url: string;
  path: string;
  /** With names in lower case. */
  headers: Record<string, string>;
  body: string;
  /** The model that its body names. */
  model: string | undefined;
  /** What its arrival costs under a `tokens` limit. */
  tokens: number;
  /** All of its input, cached or not. Like the next two, 0 unless it passed the limits. */
  inputTokens: number;
  /** The part of the input that was read from the prompt cache. */
  cachedTokens: number;
  /** The length of its answer or, once it has ended, as much of that as was produced. */
  outputTokens: number;
  startedAt: number;
  /** With `workers`, when one took it from the queue. */
  workedAt?: number;
  /** Unset until the headers are sent. */
  status?: number;
  /** Unset while it is in flight. */
  endedAt?: number;
  /** `"aborted"` by the client, `"reset"` by the vendor, or `"answered"` in full. */
  ending?: "answered" | "aborted" | "reset";
}

/**
 * What to do instead of serving a request. A number is an answer with that status, but 200, like
 * `undefined`, is no fault. `"hang"` never answers and `"reset"` drops the connection; `"stall"`
 * and `"cut"` do the same after the headers and the first bytes.
 */
export type Fault =
  undefined | number | "hang" | "reset" | "stall" | "cut" | FaultAnswer | BodyFault;

/** A 200 that goes wrong in its body. It passes the limits, and is charged for its output. */
export interface BodyFault {
  /**
   * A status is the error that stands for it, in the form of the path's provider or of GraphQL.
   * `"end"` ends the body cleanly, but before the answer has finished.
   */
  inBody: 400 | 429 | 500 | 503 | "cut" | "stall" | "end";
  /** The pieces of a model's stream that come first, which are never all of them. Default: 0. */
  after?: number;
}

export interface FaultAnswer {
  status: number;
  /** The hint, sent in the vendor's dialect, or as `Retry-After` where that has none. */
  waitMs?: number;
  headers?: Record<string, string>;
  /** A string is sent as it is, anything else as JSON. */
  body?: unknown;
}

/** A period in which every request meets `fault`. Times count from when the option is set. */
export interface VendorOutage {
  /** Default: 0. */
  from?: number;
  /** Default: never. */
  to?: number;
  /** `"refuse"` refuses connections, so no request arrives. */
  fault: NonNullable<Fault> | "refuse";
}

export interface VendorOptions {
  /** Milliseconds until the headers. Default: 10. With 0, no timer is set. */
  latency?: number | ((request: VendorRequest) => number);
  /** The latency of an answer that a limit or the quota refuses. Default: `latency`. */
  refusalLatency?: number;
  /** A request has to pass them all, or it is answered 429. */
  limits?: readonly VendorLimit[];
  /** The requests it will serve before the credit runs out. */
  quota?: number;
  /** The headers and error bodies that tell of the limits. Default: `"retry-after"`. */
  dialect?: DialectName;
  /** One for each of the next requests, or a function of the request. They are not charged. */
  faults?: readonly Fault[] | ((request: VendorRequest) => Fault);
  /** They come before `faults`. Where they overlap, the first applies. */
  outages?: readonly VendorOutage[];
  /** Requests worked on at once. The rest queue, and are worked on even if their client has left. */
  workers?: number;
  /** With `workers`, the wait in the queue after which a request is answered 503. Default: none. */
  queueTimeout?: number;
  /** A request's whole cost under a `tokens` limit. Default: by its provider's rules. */
  tokens?: (request: VendorRequest) => number;
  /** The length of a model's answer, up to the request's output limit. Default: its text's. */
  outputTokens?:
    | number
    | readonly [least: number, most: number]
    | ((request: VendorRequest) => number);
  /** The body of a success. A string is sent as it is, anything else as JSON. */
  reply?: (request: VendorRequest) => unknown;
  /** Answers with this many bytes instead, sent no faster than the client takes them. */
  bytes?: number;
  /** Streams each success: the headers, then `chunks` pieces, one `every` so many milliseconds. */
  stream?: { chunks: number; every: number };
  /** `false` leaves `requests` empty, for runs too long to remember. Default: `true`. */
  record?: boolean;
}

/** Where to send requests. */
export interface Endpoint {
  /** An origin, with no slash at the end. */
  readonly url: string;
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /**
   * A stand-in for an SDK: gets `/items/<item>` and gives the parsed body. Anything but a 2xx is
   * thrown as an `Error` with `status`, `headers` and `body`.
   */
  call(item: string | number, init?: RequestInit): Promise<unknown>;
}

export interface VendorServer extends Endpoint {
  /** Drops every open connection too. */
  close(): Promise<void>;
}

/** Its `fetch` answers any URL without touching the network. Its methods work unbound. */
export interface MockVendor extends Endpoint {
  /** Every request, in order of arrival. */
  readonly requests: readonly VendorRequest[];
  /** Requests that have arrived, refused ones too, and whose answers have not ended. */
  readonly inFlight: number;
  /** The most that were ever in flight at once. */
  readonly peak: number;
  /** Requests that are waiting for a worker, those whose client has left too. */
  readonly queued: number;
  /** How many requests have been answered with `status`, or, without one, have arrived. */
  count(status?: number): number;
  /** Changes the options named. New limits start full, and new faults from their first. */
  configure(options: VendorOptions): void;
  /** Serves this vendor over real HTTP on loopback, on a free port by default. Needs Node. */
  listen(port?: number): Promise<VendorServer>;
}
