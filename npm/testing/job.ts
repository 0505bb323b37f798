import { breakOff, broken, type Content, success, whole } from "./bodies.ts";
import { complete } from "./completion.ts";
import type { Meter } from "./meter.ts";
import { graphqlError, openaiError } from "./models/errors.ts";
import type { Order } from "./models/order.ts";
import type { Completion, Events } from "./models/route.ts";
import { split } from "./models/text.ts";
import { sleep } from "./sleep.ts";
import type { BodyFault, VendorOptions, VendorRequest } from "./types.ts";

type Signal = AbortSignal | undefined;

const DEFAULT_STREAM = { chunks: 3, every: 0 };

/** The work on a request that has passed the limits. It keeps the request's counts of tokens. */
export class Job {
  readonly isStreamed: boolean = false;
  readonly #request: VendorRequest;
  readonly #order: Order;
  readonly #options: VendorOptions;
  /** Those that are charged for output as it is produced. */
  readonly #meters: Meter[];
  readonly #completion: Completion | undefined;
  /** A whole body from `reply`, in place of the route's own. */
  readonly #ownBody: Content | undefined;
  readonly #fault: BodyFault | undefined;
  #produced = 0;

  constructor(
    request: VendorRequest,
    order: Order,
    options: VendorOptions,
    meters: Meter[],
    turn: number,
    fault: BodyFault | undefined,
  ) {
    this.#fault = fault;
    [this.#request, this.#order, this.#options] = [request, order, options];
    const { route, inputTokens, cachedTokens } = order;
    const totalHasOutput = route?.provider.chargesUse && !options.tokens;
    this.#meters = meters.filter(
      ({ unit }) => unit === "outputTokens" || (unit === "tokens" && totalHasOutput),
    );
    request.inputTokens = inputTokens;
    request.cachedTokens = cachedTokens;
    if (!route || options.bytes !== undefined) return;

    const replied = options.reply ? (options.reply(request) ?? null) : undefined;
    const isText = typeof replied === "string" && route.events;
    if (options.reply && !isText) this.#ownBody = whole(replied);
    this.#completion = complete(order, request, replied, options, turn);
    this.isStreamed = Boolean(order.body.stream && route.events && !this.#ownBody);
    request.outputTokens = this.#completion.outputTokens;
  }

  /** Waits until the headers are due. Output that is not streamed is produced evenly meanwhile. */
  async run(latency: number, signal: Signal): Promise<void> {
    const tokens =
      this.isStreamed || typeof this.#fault?.inBody === "number"
        ? 0
        : (this.#completion?.outputTokens ?? 0);
    if (tokens === 0) return sleep(latency, signal);
    const [startedAt, perMs] = [performance.now(), latency > 0 ? tokens / Math.ceil(latency) : 0];
    for (const meter of this.#meters) meter.changeFlow(perMs, startedAt);
    try {
      await sleep(latency, signal);
      this.#produced = tokens;
    } finally {
      const now = performance.now();
      const flowed = perMs * (now - startedAt);
      this.#produced ||= Math.min(tokens, Math.round(flowed));
      this.#request.outputTokens = this.#produced;
      for (const meter of this.#meters) {
        meter.changeFlow(-perMs, now);
        // A real timer can be late, and a latency of 0 leaves no time for a flow.
        meter.charge(this.#produced - flowed, now);
      }
    }
  }

  content(signal: Signal): Content {
    const [{ route }, completion] = [this.#order, this.#completion];
    const inBody = this.isStreamed ? undefined : this.#fault?.inBody;
    if (typeof inBody === "string") return broken(inBody, signal);
    if (inBody) {
      const usual = /graphql/i.test(this.#request.path) ? graphqlError : openaiError;
      return whole(route?.error && completion ? route.error(inBody, completion) : usual(inBody));
    }
    if (!route || !completion) return success(this.#request, this.#options, signal);
    if (!this.isStreamed || !route.events) return this.#ownBody ?? whole(route.whole(completion));
    const body = this.#stream(completion, route.events(completion), signal);
    return { headers: { "content-type": "text/event-stream" }, body };
  }

  /** A request that ends early has spent only the output that was produced. */
  end(): void {
    this.#request.outputTokens = this.#produced;
  }

  /** For a request that no worker took. */
  refund(): void {
    Object.assign(this.#request, { inputTokens: 0, cachedTokens: 0, outputTokens: 0 });
  }

  async *#stream({ text, outputTokens }: Completion, events: Events, signal: Signal) {
    const { chunks, every } = this.#options.stream ?? DEFAULT_STREAM;
    if (events.opening) yield events.opening;
    for (const [position, piece] of split(text, chunks).entries()) {
      await sleep(every, signal);
      if (this.#fault && position === Math.min(this.#fault.after ?? 0, chunks - 1)) {
        const { inBody } = this.#fault;
        if (typeof inBody === "string") return await breakOff(inBody, signal);
        yield events.error(inBody);
        return;
      }
      const due = Math.ceil((outputTokens * (position + 1)) / chunks);
      for (const meter of this.#meters) meter.charge(due - this.#produced, performance.now());
      this.#produced = due;
      const isLast = position === chunks - 1;
      yield events.piece(piece, isLast) + (isLast ? events.closing : "");
    }
  }
}
