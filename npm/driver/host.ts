import { hooks } from "./async-hooks.ts";
import type { Driver } from "./driver.ts";

/** The async context of a submitter, which its attempts run in. */
export interface Context {
  runInAsyncScope<This>(action: (this: This) => void, self: This): void;
}

/** How a driver keeps time and gets back to its submitters, which Workers do differently. */
export interface Host {
  /** A context can be entered only from its own turn, so even a result has to be sent there. */
  readonly isRemote: boolean;
  context(): Context | undefined;
  /** The next step is due at `due`, or never. */
  wakeAt(due: number): void;
  /** A call or a batch of this context has begun or ended. */
  retain?(context: Context): void;
  release?(context: Context): void;
  lapse?(lease: number): void;
}

/** The attempt that the current code runs for. It costs nothing until a limiter's task starts. */
export const running = hooks && new hooks.AsyncLocalStorage();

export function currentContext(): Context | undefined {
  return hooks && new hooks.AsyncResource("paceline");
}

export function within<This>(
  context: Context | undefined,
  action: (this: This) => void,
  self: This,
): void {
  if (context) context.runInAsyncScope(action, self);
  else action.call(self);
}

/** Longer delays overflow, and fire at once. */
const LONGEST_DELAY = 2 ** 31 - 1;

/** One timer for all of a limiter's calls, and none while it has no work. */
export class LocalHost implements Host {
  readonly isRemote = false;
  private readonly driver: Driver;
  private timer: ReturnType<typeof setTimeout> | undefined = undefined;
  private due = Infinity;

  constructor(driver: Driver) {
    this.driver = driver;
  }

  context(): Context | undefined {
    return currentContext();
  }

  wakeAt(due: number): void {
    // A timer that is early costs one step; moving it for every call would cost far more.
    if (due < Infinity ? due >= this.due : this.due === Infinity) return;
    clearTimeout(this.timer);
    this.due = Infinity;
    if (due === Infinity) return;
    const { clock } = this.driver;
    const delay = Math.min(Math.ceil(due - clock.now), LONGEST_DELAY);
    this.due = Math.min(due, clock.now + delay);
    this.timer = setTimeout(() => {
      clock.reach(this.due);
      this.due = Infinity;
      this.driver.wake();
    }, delay);
  }
}
