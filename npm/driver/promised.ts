import type { PacelineError } from "../errors.ts";
import { Call } from "./call.ts";
import type { Driver } from "./driver.ts";
import type { GivenUp } from "./given-up.ts";
import { unwatch, type Watcher, watch } from "./signals.ts";
import type { Terms } from "./terms.ts";

/** A call that stands alone, with its own promise and signals. */
export abstract class PromisedCall<Result> extends Call implements Watcher {
  private resolve: ((result: Result | Promise<never>) => void) | undefined = undefined;

  constructor(driver: Driver, terms: Terms) {
    super(driver, terms, driver.host.context());
  }

  submit(): Promise<Result> {
    this.driver.submit(this);
    if (this.terms.signals.length > 0) watch(this.terms.signals, this);
    return new Promise((resolve) => (this.resolve = resolve));
  }

  onAbort(signal: AbortSignal): void {
    this.abort(signal.reason);
  }

  protected deliver(_stop: PacelineError | undefined, _givenUp: GivenUp | undefined): void {
    if (this.terms.signals.length > 0) unwatch(this.terms.signals, this);
    this.resolve!(this.rejected ? Promise.reject(this.result) : (this.result as Result));
  }
}
