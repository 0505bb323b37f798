import {
  BOOLEAN,
  COUNT,
  check,
  checkOptions,
  FUNCTION,
  POSITIVE_INTEGER,
  type Rule,
} from "../api/options.ts";
import { broken, type Content, Reset, whole } from "./bodies.ts";
import { OUTPUT_TOKENS } from "./completion.ts";
import { DIALECTS, type Dialect, defaultError, type Problem, retryAfter } from "./dialects.ts";
import { Gate, readMeters } from "./gate.ts";
import { Job } from "./job.ts";
import { buildLimits } from "./limits.ts";
import { PromptCache } from "./models/cache.ts";
import { type Order, readOrder } from "./models/order.ts";
import { Outages } from "./outages.ts";
import { ARRAY, checkFault, either, OBJECT, oneOf, SPAN } from "./rules.ts";
import { sleep, unlessAborted } from "./sleep.ts";
import type { BodyFault, Fault, FaultAnswer, VendorOptions, VendorRequest } from "./types.ts";
import { Workers } from "./workers.ts";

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
/** Runs `action` once the request has ended. */
type AtEnd = (action: () => void) => void;

export const VENDOR_RULES: Record<keyof VendorOptions, Rule> = {
  latency: either(SPAN, FUNCTION),
  refusalLatency: SPAN,
  limits: ARRAY,
  quota: COUNT,
  dialect: oneOf(Object.keys(DIALECTS)),
  faults: either(ARRAY, FUNCTION),
  outages: ARRAY,
  workers: POSITIVE_INTEGER,
  queueTimeout: SPAN,
  tokens: FUNCTION,
  outputTokens: OUTPUT_TOKENS,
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
  readonly outages = new Outages();
  readonly workers = new Workers();

  readonly #gate = new Gate();
  readonly #cache = new PromptCache();
  #admitted = 0;
  #options: VendorOptions = {};
  #firstScripted = 0;

  configure(changes: VendorOptions): void {
    checkOptions(changes, VENDOR_RULES);
    if (Array.isArray(changes.faults)) changes.faults.forEach(checkScripted);
    changes.outages?.forEach(Outages.check);
    const options = { ...this.#options, ...changes };
    if (options.queueTimeout !== undefined && options.workers === undefined) {
      throw new TypeError("queueTimeout needs workers; without them nothing queues");
    }
    if (changes.stream) {
      check("stream.chunks", changes.stream.chunks, POSITIVE_INTEGER);
      check("stream.every", changes.stream.every, SPAN);
    }
    if ("limits" in changes) Object.assign(this.#gate, buildLimits(changes.limits ?? []));
    if ("quota" in changes) this.#gate.quota = changes.quota ?? Infinity;
    if ("faults" in changes) this.#firstScripted = this.arrived;
    if ("outages" in changes) this.outages.schedule(changes.outages ?? []);
    this.#options = options;
    this.workers.resize(options.workers ?? Infinity);
  }

  /** Rejects, at once or from the body, with the abort's reason or a `Reset`. */
  async serve(arrival: Arrival): Promise<Answer> {
    const { signal } = arrival;
    const request = this.#open(arrival);
    const afterwards: (() => void)[] = [];
    const end = (ending: Ending) => {
      if (request.ending) return;
      Object.assign(request, { ending, endedAt: performance.now() });
      signal?.removeEventListener("abort", onAbort);
      this.inFlight--;
      for (const action of afterwards) action();
    };
    const atEnd: AtEnd = (action) => void (request.ending ? action() : afterwards.push(action));
    const onAbort = () => end("aborted");
    signal?.addEventListener("abort", onAbort);

    try {
      request.body = await arrival.text();
      signal?.throwIfAborted();
      const order = readOrder(request.path, request.body, this.#cache, performance.now());
      request.model = order.model;
      request.tokens = this.#options.tokens?.(request) ?? order.charge.tokens;
      const fault = this.#faultFor(request);
      const answer = await (fault === undefined || fault === 200 || isInBody(fault)
        ? this.#meter(request, order, signal, atEnd, isInBody(fault) ? fault : undefined)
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
      model: undefined,
      tokens: 0,
      inputTokens: 0,
      cachedTokens: 0,
      outputTokens: 0,
      startedAt: performance.now(),
    };
    if (this.#options.record ?? true) this.requests.push(request);
    this.peak = Math.max(this.peak, ++this.inFlight);
    return request;
  }

  #faultFor(request: VendorRequest): Fault {
    const outage = this.outages.faultAt(request.startedAt);
    // Only a connection that was already open can bring a request while new ones are refused.
    if (outage !== undefined) return outage === "refuse" ? "reset" : outage;
    const { faults = [] } = this.#options;
    if (typeof faults !== "function") return faults[request.index - this.#firstScripted];
    const fault = faults(request);
    checkScripted(fault);
    return fault;
  }

  #latency(request: VendorRequest): number {
    const { latency = 10 } = this.#options;
    return typeof latency === "function" ? latency(request) : latency;
  }

  /** The headers describe the moment of admission, so they arrive stale, as real ones do. */
  async #meter(
    request: VendorRequest,
    order: Order,
    signal: Arrival["signal"],
    atEnd: AtEnd,
    fault: BodyFault | undefined,
  ) {
    const [options, dialect, now] = [this.#options, this.#dialect, performance.now()];
    const meters = this.#gate.metersFor(order.model);
    const charge = { ...order.charge, model: order.model, tokens: request.tokens };
    const refusal = this.#gate.enter(meters, charge, dialect, now);
    const readings = dialect.budgets ? readMeters(meters, now) : {};
    let budgets = dialect.budgets?.(readings);
    if (refusal) {
      await sleep(options.refusalLatency ?? this.#latency(request), signal);
      const { headers, body } = whole(this.#error(refusal.problem, refusal.message));
      const hint = refusal.wait ? dialect.wait?.(refusal.wait) : undefined;
      return { status: refusal.status, headers: { ...headers, ...budgets, ...hint }, body };
    }
    atEnd(() => this.#gate.leave());
    const job = new Job(request, order, options, meters, this.#admitted++, fault);
    atEnd(() => job.end());
    const latency = this.#latency(request);
    if (options.workers === undefined) {
      await job.run(latency, signal);
    } else if (!(await unlessAborted(this.#work(request, job, latency, atEnd), signal))) {
      return { status: 503, ...whole(this.#error("other", "No worker came free in time.")) };
    }
    this.#cache.write(order.prefixes, performance.now());
    if (readings.outputTokens && !job.isStreamed) {
      // As at Anthropic, this one reading dates from the end of the call.
      const { outputTokens } = readMeters(meters, performance.now());
      budgets = dialect.budgets?.({ ...readings, outputTokens });
    }
    const { headers, body } = job.content(signal);
    return { status: 200, headers: { ...headers, ...budgets }, body };
  }

  /**
   * As in gunicorn, a worker learns that its client has left only when it writes, so nothing
   * here heeds the signal. Says whether the request got a worker.
   */
  async #work(request: VendorRequest, job: Job, latency: number, atEnd: AtEnd): Promise<boolean> {
    if (!(await this.workers.take(this.#options.queueTimeout ?? Infinity))) {
      job.refund();
      return false;
    }
    request.workedAt = performance.now();
    await job.run(latency, undefined);
    atEnd(() => this.workers.release());
    return true;
  }

  async #misbehave(
    fault: Exclude<Fault, BodyFault | undefined>,
    request: VendorRequest,
    signal: Arrival["signal"],
  ) {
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

function isInBody(fault: Fault): fault is BodyFault {
  return typeof fault === "object" && "inBody" in fault;
}

function checkScripted(fault: Fault): void {
  if (fault !== undefined) checkFault(fault, "a fault");
}
