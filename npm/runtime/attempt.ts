import type { Call, Fetch, ItemCall, Run, Step } from "../api/types.ts";
import { hasAsyncContext } from "./context.ts";
import type { Ancestor, Submission } from "./ports.ts";
import { reportUsage } from "./usage.ts";

export let callOf: (attempt: Call) => Submission;
export let abortAttempt: (attempt: Attempt, reason: unknown) => void;

/** Where there is no async context, a signal that is passed on still says whose work a request is. */
const owners = new WeakMap<AbortSignal, Attempt>();

export function ownerOf(signal: AbortSignal | undefined): Attempt | undefined {
  return signal && owners.get(signal);
}

/** The call, unless the ancestor is only a stand-in. */
export function callAt(ancestor: Ancestor | undefined): Submission | undefined {
  return ancestor instanceof Attempt ? callOf(ancestor) : undefined;
}

/** The id of the attempt's call in the core, until the attempt is over. */
export function runningId(attempt: Call): number | undefined {
  const call = callOf(attempt);
  return call.isRunning(attempt) ? call.id : undefined;
}

/** The `call` that a worker is given. Each part is made when it is first read, as few are. */
export class Attempt implements ItemCall<unknown> {
  readonly attempt: number;
  readonly #call: Submission;
  #controller: AbortController | undefined;

  constructor(call: Submission, attempt: number) {
    this.attempt = attempt;
    this.#call = call;
  }

  get signal(): AbortSignal {
    const { signal } = (this.#controller ??= new AbortController());
    if (!hasAsyncContext) owners.set(signal, this);
    return signal;
  }

  get member(): Call["member"] {
    return this.#call.seat?.member;
  }

  get idempotencyKey(): string {
    return this.#call.idempotencyKey();
  }

  get reportUsage(): Call["reportUsage"] {
    return (report) => reportUsage(this.#call, report, this.#call.isRunning(this));
  }

  get fetch(): Fetch {
    const { runtime } = this.#call;
    return (input, init) => runtime.lanes.fetch(runtime, [input, init], this);
  }

  get run(): Run {
    const { runtime } = this.#call;
    return (task, options) => runtime.lanes.run(runtime, task, options, this);
  }

  get step(): Step {
    return (name, task, options) => this.#call.runtime.lanes.step(this, name, task, options);
  }

  get add(): (item: unknown) => void {
    return (item) => {
      if (!this.#call.add) throw new TypeError("add is only on the call of a batch's worker");
      this.#call.add(this, item);
    };
  }

  // The runtime's way in, which users do not see on the object.
  static {
    callOf = (attempt) => (attempt as Attempt).#call;
    abortAttempt = (attempt, reason) =>
      (attempt.#controller ??= new AbortController()).abort(reason);
  }
}
