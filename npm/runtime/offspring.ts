import type { PacelineError } from "../api/errors.ts";
import type { Usage } from "../api/usage.ts";
import type { Handoff } from "../generated/wire.ts";

export interface GivenUp {
  handoff: Handoff;
  /** How many attempts had started when the call was submitted. No later one can be its ancestor. */
  submittedAfter: number;
  /** The limiter, if the call was a task. */
  taskOf: object | undefined;
}

/**
 * The failures of the calls that were submitted inside one ancestor, by the very error or `Response`
 * that each ended with. That object is passed on unchanged, so this is how it is known again.
 */
export class Offspring {
  private failures: WeakMap<object, GivenUp> | undefined = undefined;
  hasFailed = false;
  /** Of the ancestor and the calls inside it, and the model that was last used. */
  usage: Usage | undefined = undefined;
  model = "";
  /** Any call has been submitted inside it. */
  isUsed = false;
  /** The timeout that cut the last response's body short, if no call has ended since. */
  stall: PacelineError | undefined = undefined;

  remember(objects: readonly unknown[], givenUp: GivenUp): void {
    this.hasFailed = true;
    for (const object of objects) {
      if (Object(object) === object)
        (this.failures ??= new WeakMap()).set(object as object, givenUp);
    }
  }

  recall(objects: readonly object[]): GivenUp | undefined {
    return this.failures && objects.map((object) => this.failures!.get(object)).find(Boolean);
  }
}
