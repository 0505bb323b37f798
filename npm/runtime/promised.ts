import type { PacelineError } from "../api/errors.ts";
import type { Ending } from "../generated/wire.ts";
import { attemptsStarted, Call } from "./call.ts";
import { within } from "./context.ts";
import type { Ancestor, Origin, Runtime, Terms } from "./ports.ts";
import { unwatch, type Watcher, watch } from "./signals.ts";

const NOWHERE: Origin = { ancestor: undefined, submittedAfter: 0 };

/** A call that stands alone, with its own promise and signals. */
export abstract class PromisedCall<Result> extends Call implements Watcher {
  private resolve: ((result: Result | Promise<never>) => void) | undefined = undefined;

  constructor(runtime: Runtime, terms: Terms, ancestor: Ancestor | undefined) {
    const origin = ancestor ? { ancestor, submittedAfter: attemptsStarted } : NOWHERE;
    super(runtime, terms, runtime.host.context(), origin);
  }

  submit(): Promise<Result> {
    try {
      this.runtime.submit(this);
    } catch (error) {
      return Promise.reject(error);
    }
    if (this.terms.signals.length > 0) watch(this.terms.signals, this);
    return new Promise((resolve) => (this.resolve = resolve));
  }

  onAbort(signal: AbortSignal): void {
    this.abort(signal.reason);
  }

  onClosed(aborted: AbortSignal): void {
    within(this.context, () => this.onAbort(aborted), this);
  }

  protected deliver(_ending?: Ending): void {
    const { resolve, result } = this;
    if (this.terms.signals.length > 0) unwatch(this.terms.signals, this);
    // A timer or a socket made in an attempt's async context keeps the call, but need not keep these.
    this.resolve = this.result = undefined;
    resolve!(this.rejected ? Promise.reject(result) : (result as Result));
  }

  protected onUndeliverable(error: PacelineError): void {
    this.resolve?.(Promise.reject(error));
    this.resolve = undefined;
    this.endDraining();
  }
}
