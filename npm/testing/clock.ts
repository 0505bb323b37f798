import { check, checkOptions, FINITE } from "../api/options.ts";
import { SPAN } from "./rules.ts";
import { UNRECORDED } from "./sleep.ts";
import { Timer, TimerQueue } from "./timers.ts";

export interface FakeClockOptions {
  /** Where `Date.now()` starts, in epoch milliseconds. Default: 2030-01-01, midnight UTC. */
  now?: number;
  /** Seeds `Math.random`, so that jitter repeats exactly. Default: 1. */
  seed?: number;
}

export interface RunOptions {
  /** The fake time after which to give up. Default: a week. */
  within?: number;
  /** The real time to wait, with no timer pending, before reporting a hang. Default: 1 s. */
  patience?: number;
}

/** Its methods work unbound. */
export interface FakeClock {
  /** Fake milliseconds since it was installed, which is also `performance.now()`. */
  readonly elapsed: number;
  /** The delay asked of every timer so far, cleared ones too, but not the mock vendor's. */
  readonly delays: readonly number[];
  readonly pendingTimers: number;
  /** Moves time on, firing each timer on the way and letting the promises behind it settle. */
  advance(ms: number): Promise<void>;
  /** Moves time on until `work` settles, and settles as it does. Rejects if it hangs. */
  run<T>(work: PromiseLike<T>, options?: RunOptions): Promise<T>;
  /** Moves `Date` either way, as setting the system clock does. Timers do not notice. */
  jumpWallClock(ms: number): void;
  /** Puts the real globals back. Pending timers never fire. */
  restore(): void;
}

const WEEK = 7 * 24 * 3_600_000;
const INSTALLED = Symbol.for("paceline.testing.clock");

/** Replaces the global timers, `Date`, `performance.now` and `Math.random` until `restore()`. */
export function fakeClock(options: FakeClockOptions = {}): FakeClock {
  checkOptions(options, { now: FINITE, seed: FINITE });
  if (INSTALLED in globalThis) {
    throw new Error("A fake clock is already installed; call its restore() first");
  }
  const real = realTime();
  const queue = new TimerQueue();
  const delays: number[] = [];
  let epoch = options.now ?? Date.UTC(2030, 0, 1);

  const schedule =
    (repeats: boolean) =>
    (callback: (...args: unknown[]) => void, delay = 0, ...args: unknown[]) => {
      if (!(UNRECORDED in callback)) delays.push(delay);
      return new Timer(queue, () => callback(...args), delay, repeats);
    };
  const cancel = (handle?: number | Timer) => {
    if (handle instanceof Timer) queue.remove(handle.id);
    else if (typeof handle !== "number" || !queue.remove(handle)) real.clearTimeout(handle);
  };
  const undo = [
    replace(globalThis, INSTALLED, true),
    replace(globalThis, "setTimeout", schedule(false)),
    replace(globalThis, "setInterval", schedule(true)),
    replace(globalThis, "clearTimeout", cancel),
    replace(globalThis, "clearInterval", cancel),
    replace(
      globalThis,
      "Date",
      dateAt(() => Math.floor(epoch + queue.now)),
    ),
    replace(performance, "now", () => queue.now),
    replace(Math, "random", seededRandom(options.seed ?? 1)),
    replace(AbortSignal, "timeout", timeoutSignal),
  ];

  return {
    delays,
    get elapsed() {
      return queue.now;
    },
    get pendingTimers() {
      return queue.size;
    },
    async advance(ms) {
      check("ms", ms, SPAN);
      const until = queue.now + ms;
      await real.turn();
      while (queue.next && queue.next.due <= until) {
        await queue.fire(queue.next);
        await real.turn();
      }
      queue.now = Math.max(queue.now, until);
    },
    async run(work, limits = {}) {
      checkOptions(limits, { within: SPAN, patience: SPAN });
      const { within = WEEK, patience = 1000 } = limits;
      const until = queue.now + within;
      let settled = false;
      const settle = () => {
        settled = true;
      };
      work.then(settle, settle);
      // Counted in naps, not read from a clock, so that a stalled machine is not taken for a hang.
      let naps = 0;
      for (await real.turn(); !settled; await real.turn()) {
        if (!queue.next) {
          if (naps++ >= patience) {
            throw new Error(`Hung at ${queue.now} ms: the promise is pending and no timer is set`);
          }
          await real.nap();
        } else if (queue.next.due > until) {
          throw new Error(`Still pending after ${within} ms of fake time`);
        } else {
          naps = 0;
          await queue.fire(queue.next);
        }
      }
      return work;
    },
    jumpWallClock(ms) {
      check("ms", ms, FINITE);
      epoch += ms;
    },
    restore() {
      for (const putBack of undo.splice(0)) putBack();
    },
  };
}

/** The host's timers, taken before they are replaced. */
function realTime() {
  const { setTimeout, clearTimeout } = globalThis;
  const { setImmediate } = globalThis as { setImmediate?: (callback: () => void) => void };
  const nap = () => new Promise<void>((resolve) => setTimeout(resolve, 1));
  // Only a new task proves that the microtasks have drained; a timer is the slowest way to one.
  let turn = nap;
  if (setImmediate) turn = () => new Promise((resolve) => setImmediate(resolve));
  else if (typeof MessageChannel === "function") turn = browserTurn;
  return { nap, turn, clearTimeout: (handle?: number) => clearTimeout(handle) };
}

/** A browser takes a task or two to read even a body in memory, and a call reads several. */
const BROWSER_TASKS = 16;

function browserTurn(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  let tasks = 0;
  return new Promise((resolve) => {
    port1.addEventListener("message", () => {
      if (++tasks < BROWSER_TASKS) port2.postMessage(0);
      else resolve(port1.close());
    });
    port1.start();
    port2.postMessage(0);
  });
}

/** Returns the function that undoes it. */
function replace(owner: object, key: PropertyKey, value: unknown): () => void {
  const original = Object.getOwnPropertyDescriptor(owner, key);
  Object.defineProperty(owner, key, { value, writable: true, configurable: true });
  return () => {
    if (original) Object.defineProperty(owner, key, original);
    else Reflect.deleteProperty(owner, key);
  };
}

/** A proxy, not a subclass, so that dates made before and after are instances of each other. */
function dateAt(now: () => number): DateConstructor {
  return new Proxy(Date, {
    apply: (RealDate) => new RealDate(now()).toString(),
    construct: (RealDate, args, target) =>
      Reflect.construct(RealDate, args.length > 0 ? args : [now()], target),
    get: (RealDate, key) => (key === "now" ? now : Reflect.get(RealDate, key)),
  });
}

function timeoutSignal(ms: number): AbortSignal {
  const controller = new AbortController();
  const message = "The operation was aborted due to timeout";
  setTimeout(() => controller.abort(new DOMException(message, "TimeoutError")), ms);
  return controller.signal;
}

/** A Weyl sequence, scrambled, so that neighbouring seeds give unrelated runs. */
function seededRandom(seed: number): () => number {
  let state = scramble(seed);
  return () => scramble((state = (state + 0x61c88647) | 0)) / 2 ** 32;
}

/** @internal MurmurHash3's finaliser. */
export function scramble(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}
