import { type Context, currentContext } from "./context.ts";
import type { Host, Stepper } from "./ports.ts";

/** Longer delays overflow, and fire at once. */
export const LONGEST_DELAY = 2 ** 31 - 1;

/** One timer for all of a limiter's calls, and none while it has no work. */
export class LocalHost implements Host {
  readonly isRemote = false;
  private readonly driver: Stepper;
  private timer: ReturnType<typeof setTimeout> | undefined = undefined;
  private due = Infinity;

  constructor(driver: Stepper) {
    this.driver = driver;
  }

  context(): Context | undefined {
    return currentContext();
  }

  wakeAt(due: number): void {
    // A timer that is early costs one step; moving it for every call would cost far more.
    if (due < Infinity ? due >= this.due : this.due === Infinity) return;
    // Even a cleared timer keeps the async context that it was set in.
    this.timer = void clearTimeout(this.timer);
    this.due = Infinity;
    if (due === Infinity) return;
    const { clock } = this.driver;
    const delay = Math.min(Math.max(Math.ceil(due - clock.now), 0), LONGEST_DELAY);
    this.due = Math.min(due, clock.now + delay);
    this.timer = setTimeout(() => {
      clock.reach(this.due);
      this.timer = undefined;
      this.due = Infinity;
      this.driver.wake();
    }, delay);
  }
}
