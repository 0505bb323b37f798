import { check, TOKENS } from "../options.ts";
import type { Fetch, Call as PublicCall, Run } from "../types.ts";
import type { Call } from "./call.ts";
import { Tell } from "./wire.ts";

export let callOf: (attempt: Attempt) => Call;
export let abortAttempt: (attempt: Attempt, reason: unknown) => void;

/** The `call` that a worker is given. Each part is made when it is first read, as few are. */
export class Attempt implements PublicCall {
  readonly attempt: number;
  readonly #call: Call;
  #controller: AbortController | undefined;

  constructor(call: Call, attempt: number) {
    this.attempt = attempt;
    this.#call = call;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  get idempotencyKey(): string {
    return this.#call.idempotencyKey();
  }

  get reportUsage(): (tokens: number) => void {
    return (tokens) => {
      check("tokens", tokens, TOKENS);
      if (this.#call.isRunning(this)) this.#call.tell(Tell.usage, [tokens]);
    };
  }

  get fetch(): Fetch {
    const { driver } = this.#call;
    return (input, init) => driver.lanes.fetch(driver, input, init, this);
  }

  get run(): Run {
    const { driver } = this.#call;
    return (task, options) => driver.lanes.run(driver, task, options, this);
  }

  // The driver's way in, which users do not see on the object.
  static {
    callOf = (attempt) => attempt.#call;
    abortAttempt = (attempt, reason) =>
      (attempt.#controller ??= new AbortController()).abort(reason);
  }
}
