import {
  BOOLEAN,
  COUNT,
  check,
  checkOptions,
  FUNCTION,
  POSITIVE_INTEGER,
  type Rule,
} from "../api/options.ts";
import { broken, type Content, estimateTokens, Reset, success, whole } from "./bodies.ts";
import { DIALECTS, type Dialect, defaultError, type Problem, retryAfter } from "./dialects.ts";
import { Gate } from "./gate.ts";
import { buildLimits } from "./limits.ts";
import { ANYTHING, ARRAY, either, OBJECT, oneOf, SPAN, STATUS } from "./rules.ts";
import { sleep } from "./sleep.ts";
import type { Fault, FaultAnswer, VendorOptions, VendorRequest } from "./types.ts";

/** A request as a transport hands it over. */
export interface Arrival {
  method: string;
  url: URL;
  headers: Record<string, string>;
  text(): Promise<string> | string;
  signal: AbortSignal | undefined;
}

export interface Answer extends Content {
  status: number;
}

type Ending = NonNullable<VendorRequest["ending"]>;

export const VENDOR_RULES: Record<keyof VendorOptions, Rule> = {
  latency: either(SPAN, FUNCTION),
  refusalLatency: SPAN,
  limits: ARRAY,
  quota: COUNT,
  dialect: oneOf(Object.keys(DIALECTS)),
  faults: either(ARRAY, FUNCTION),
  tokens: FUNCTION,
  reply: FUNCTION,
  bytes: COUNT,
  stream: OBJECT,
  record: BOOLEAN,
};

/** The vendor itself, apart from how requests reach it. */
export class Service {
  readonly requests: VendorRequest[] = [];
  readonly statuses = new Map<number, number>();
  arrived = 0;
  inFlight = 0;
  peak = 0;

  readonly #gate = new Gate();
  #options: VendorOptions = {};
  #firstScripted = 0;

  configure(changes: VendorOptions): void {
    checkOptions(changes, VENDOR_RULES);
    if (Array.isArray(changes.faults)) changes.faults.forEach(checkFault);
    if (changes.stream) {
      check("stream.chunks", changes.stream.chunks, POSITIVE_INTEGER);
      check("stream.every", changes.stream.every, SPAN);
    }
    if ("limits" in changes) Object.assign(this.#gate, buildLimits(changes.limits ?? []));
    if ("quota" in changes) this.#gate.quota = changes.quota ?? Infinity;
    if ("faults" in changes) this.#firstScripted = this.arrived;
    this.#options = { ...this.#options, ...changes };
  }

  /** Rejects, at once or from the body, with the abort's reason or a `Reset`. */
  async serve(arrival: Arrival): Promise<Answer> {
    const { signal } = arrival;
    const request = this.#open(arrival);
    let seated = false;
    const end = (ending: Ending) => {
      if (request.ending) return;
      Object.assign(request, { ending, endedAt: performance.now() });
      signal?.removeEventListener("abort", onAbort);
      this.inFlight--;
      if (seated) this.#gate.leave();
    };
    const onAbort = () => end("aborted");
    signal?.addEventListener("abort", onAbort);

    try {
      request.body = await arrival.text();
      signal?.throwIfAborted();
      request.tokens = (this.#options.tokens ?? estimateTokens)(request);
      const fault = this.#faultFor(request);
      const answer = await (fault === undefined || fault === 200
        ? this.#meter(request, signal, () => {
            seated = true;
          })
        : this.#misbehave(fault, request, signal));
      signal?.throwIfAborted();

      request.status = answer.status;
      this.statuses.set(answer.status, (this.statuses.get(answer.status) ?? 0) + 1);
      if (typeof answer.body === "string") end("answered");
      else answer.body = watch(answer.body, end);
      return answer;
    } catch (error) {
      end("reset");
      throw error;
    }
  }

  get #dialect(): Dialect {
    return DIALECTS[this.#options.dialect ?? "retry-after"];
  }

  #open({ method, url, headers }: Arrival): VendorRequest {
    const request: VendorRequest = {
      index: this.arrived++,
      method,
      url: url.href,
      path: url.pathname,
      headers,
      body: "",
      tokens: 0,
      startedAt: performance.now(),
    };
    if (this.#options.record ?? true) this.requests.push(request);
    this.peak = Math.max(this.peak, ++this.inFlight);
    return request;
  }

  #faultFor(request: VendorRequest): Fault {
    const { faults = [] } = this.#options;
    if (typeof faults !== "function") return faults[request.index - this.#firstScripted];
    const fault = faults(request);
    checkFault(fault);
    return fault;
  }

  #latency(request: VendorRequest): number {
    const { latency = 10 } = this.#options;
    return typeof latency === "function" ? latency(request) : latency;
  }

  /** The headers describe the moment of admission, so they arrive stale, as real ones do. */
  async #meter(request: VendorRequest, signal: Arrival["signal"], onSeat: () => void) {
    const [options, dialect, now] = [this.#options, this.#dialect, performance.now()];
    const refusal = this.#gate.enter(request.tokens, dialect, now);
    const budgets = this.#gate.budgets(dialect, now);
    if (refusal) {
      await sleep(options.refusalLatency ?? this.#latency(request), signal);
      const { headers, body } = whole(this.#error(refusal.problem, refusal.message));
      const hint = refusal.wait ? dialect.wait?.(refusal.wait) : undefined;
      return { status: refusal.status, headers: { ...headers, ...budgets, ...hint }, body };
    }
    onSeat();
    await sleep(this.#latency(request), signal);
    const { headers, body } = success(request, options, signal);
    return { status: 200, headers: { ...headers, ...budgets }, body };
  }

  async #misbehave(fault: NonNullable<Fault>, request: VendorRequest, signal: Arrival["signal"]) {
    await sleep(fault === "hang" ? Infinity : this.#latency(request), signal);
    if (fault === "hang" || fault === "reset") throw new Reset();
    if (fault === "stall" || fault === "cut") return { status: 200, ...broken(fault, signal) };
    return this.#scripted(typeof fault === "number" ? { status: fault } : fault);
  }

  #scripted({ status, waitMs, headers, body }: FaultAnswer): Answer {
    const problem = status === 429 ? "throttled" : "other";
    const content = whole(body ?? this.#error(problem, `Scripted status ${status}.`));
    const hint = waitMs === undefined ? {} : (this.#dialect.wait ?? retryAfter)(waitMs);
    const own = Object.fromEntries(new Headers(headers));
    return { status, headers: { ...content.headers, ...hint, ...own }, body: content.body };
  }

  #error(problem: Problem, message: string): unknown {
    return (this.#dialect.error ?? defaultError)(problem, message);
  }
}

async function* watch(body: AsyncIterable<string>, end: (ending: Ending) => void) {
  try {
    yield* body;
    end("answered");
  } finally {
    end("reset");
  }
}

const FAULT = either(STATUS, oneOf(["hang", "reset", "stall", "cut"]));
const FAULT_RULES = { status: STATUS, waitMs: SPAN, headers: OBJECT, body: ANYTHING };

function checkFault(fault: Fault): void {
  if (typeof fault === "object") {
    checkOptions(fault, FAULT_RULES);
    check("status", fault.status, STATUS);
  } else if (fault !== undefined) {
    check("a fault", fault, FAULT);
  }
}
