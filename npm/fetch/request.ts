import type { Attempt } from "../driver/attempt.ts";
import type { Driver } from "../driver/driver.ts";
import { timeoutError } from "../driver/faults.ts";
import { type GivenUp, remember, rememberHead } from "../driver/given-up.ts";
import { PromisedCall } from "../driver/promised.ts";
import { unwatch, watch } from "../driver/signals.ts";
import { override, requestTerms, type Terms } from "../driver/terms.ts";
import { type Deadline, Tell } from "../driver/wire.ts";
import type { PacelineError } from "../errors.ts";
import { evidenceOfHead } from "../evidence.ts";
import { badValue, CALL_RULES, checkOptions } from "../options.ts";
import type { Fetch } from "../types.ts";
import { type BodyObserver, Download } from "./download.ts";
import { type Prepared, prepare } from "./prepare.ts";
import { refuseRepeat, rememberFailure } from "./repeats.ts";
import { withoutRetry } from "./response.ts";

type Arguments = Parameters<Fetch>;

/** `fetch` under the limiter. `through` is the attempt whose `fetch` was used. */
export function limitedFetch(
  driver: Driver,
  input: Arguments[0],
  init: Arguments[1],
  through?: Attempt,
): Promise<Response> {
  try {
    const request = prepare(input, init);
    refuseRepeat(driver, request);
    let terms = requestTerms(driver, through);
    const chosen = driver.options.perRequest?.(request.summary());
    if (chosen instanceof Promise) throw badValue("what perRequest returns", "options", chosen);
    for (const options of [chosen, init?.paceline]) {
      checkOptions(options, CALL_RULES);
      if (options) terms = override(terms, options);
    }
    terms = override(terms, { signal: request.signal, scope: terms.scope ?? request.origin });
    terms.request = request.facts;
    terms.lingers = true;
    return new RequestCall(driver, terms, request).submit();
  } catch (error) {
    return Promise.reject(error);
  }
}

/** A request keeps its slot after its answer, until the body has ended at the network. */
class RequestCall extends PromisedCall<Response> implements BodyObserver {
  private readonly request: Prepared;
  private download: Download | undefined = undefined;
  private isDelivered = false;

  constructor(driver: Driver, terms: Terms, request: Prepared) {
    super(driver, terms);
    this.request = request;
  }

  async invoke({ signal }: Attempt): Promise<Response> {
    const response = await this.request.send(this.driver.options.fetch ?? fetch, signal);
    this.download = new Download(response, this, this.request.signal);
    return this.download.response;
  }

  override onAbort(signal: AbortSignal): void {
    super.onAbort(signal);
    this.download?.fail(signal.reason);
  }

  onProgress(): void {
    if (this.isDelivered) this.tell(Tell.progress);
  }

  onFull(): void {
    if (this.isDelivered) this.tell(Tell.full, [Number(this.download!.isUnread)]);
  }

  onEnd(): void {
    if (!this.isDelivered) return;
    unwatch(this.terms.signals, this);
    this.release();
  }

  override onRetry(): void {
    this.download?.fail(new Error("the answer was passed over for a retry"));
  }

  override onExpire(deadline: Deadline): void {
    if (!this.isDelivered) super.onExpire(deadline);
    // A full buffer is the reader's delay, not the provider's, and only costs it the slot.
    else if (deadline === "idleTimeout" && this.download?.isFull) this.release();
    else this.download?.fail(timeoutError(this.terms, deadline));
  }

  protected override onLate(): void {
    this.download?.fail(this.result);
  }

  protected override deliver(stop: PacelineError | undefined, givenUp: GivenUp | undefined): void {
    const { download } = this;
    if (!this.rejected && download && givenUp && invitesRetry(givenUp)) {
      const marked = (this.result = withoutRetry(download.response));
      rememberHead(evidenceOfHead(marked), remember(marked, givenUp));
    }
    super.deliver(stop, givenUp);
    if (this.rejected) {
      if (givenUp && this.attempts > 0) rememberFailure(this.driver, this.request, this.result);
      download?.fail(this.result);
      return this.endLingering();
    }
    this.isDelivered = true;
    if (!download || download.hasEnded) return this.release();
    watch(this.terms.signals, this);
    if (download.isFull) this.onFull();
  }
}

/** The SDKs repeat these statuses even when the failure is permanent. */
function invitesRetry({ kind, status = 0 }: GivenUp): boolean {
  return kind !== "permanent" || [408, 409, 429].includes(status) || status >= 500;
}
