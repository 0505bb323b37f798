const MAX_DELAY = 2 ** 31 - 1;

/** A fake timer, with the methods that code written for Node expects of a real one. */
export class Timer {
  due = 0;
  /** Counts up across the queue, to keep timers that are due together in the order set. */
  order = 0;
  /** Runs the callback in the async context that set the timer, as a real timer does. */
  fire: () => Promise<void> = async () => {};

  readonly id: number;
  readonly #queue: TimerQueue;
  readonly #callback: () => void;
  readonly #delay: number;
  readonly #repeats: boolean;
  #referenced = true;

  constructor(queue: TimerQueue, callback: () => void, delay: number, repeats: boolean) {
    this.id = queue.nextId();
    this.#queue = queue;
    this.#callback = callback;
    // Node's rounding, so that code which cannot bear an early or overflowed timer fails here too.
    this.#delay = delay >= 1 && delay <= MAX_DELAY ? Math.trunc(delay) : 1;
    this.#repeats = repeats;
    this.refresh();
  }

  refresh(): this {
    let release: () => void;
    const ran = new Promise<void>((resolve) => {
      release = resolve;
    }).then(() => {
      if (this.#repeats) this.refresh();
      this.#callback();
    });
    this.fire = () => {
      release();
      return ran;
    };
    this.#queue.arm(this, this.#delay);
    return this;
  }

  ref(): this {
    this.#referenced = true;
    return this;
  }

  unref(): this {
    this.#referenced = false;
    return this;
  }

  hasRef(): boolean {
    return this.#referenced;
  }

  [Symbol.toPrimitive](): number {
    return this.id;
  }
}

/** Pending timers, and the virtual time that they are measured against. */
export class TimerQueue {
  now = 0;
  /** Latest first, so that the next one due is the cheap one to remove. */
  readonly #timers: Timer[] = [];
  readonly #byId = new Map<number, Timer>();
  /** Far above the ids of a browser's real timers, which may still be cleared meanwhile. */
  #serial = 2 ** 30;

  get size(): number {
    return this.#timers.length;
  }

  get next(): Timer | undefined {
    return this.#timers.at(-1);
  }

  nextId(): number {
    return ++this.#serial;
  }

  arm(timer: Timer, delay: number): void {
    this.remove(timer.id);
    timer.due = this.now + delay;
    timer.order = this.nextId();
    this.#timers.splice(this.#positionOf(timer), 0, timer);
    this.#byId.set(timer.id, timer);
  }

  /** Whether there was such a timer. */
  remove(id: number): boolean {
    const timer = this.#byId.get(id);
    if (timer) this.#timers.splice(this.#positionOf(timer), 1);
    return this.#byId.delete(id);
  }

  fire(timer: Timer): Promise<void> {
    this.remove(timer.id);
    this.now = Math.max(this.now, timer.due);
    return timer.fire();
  }

  #positionOf({ due, order }: Timer): number {
    let low = 0;
    let high = this.#timers.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      const other = this.#timers[middle] as Timer;
      if (other.due > due || (other.due === due && other.order > order)) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
