// How long attempts take, for reports. No decision depends on it.

/** Later calls must outnumber the first by this much, or chance could make them all seem slow. */
const LATER_PER_FIRST = 3;

/** The time that one lane's attempts have taken, less what they spent waiting for calls inside them. */
export class Timesheet {
  totalMs = 0;
  private successes = 0;
  private quickestFirst = Infinity;
  private quickestLater = Infinity;

  enter(ms: number, isSuccess: boolean, cap: number): void {
    this.totalMs += ms;
    if (!isSuccess) return;
    if (++this.successes <= cap) this.quickestFirst = Math.min(this.quickestFirst, ms);
    else this.quickestLater = Math.min(this.quickestLater, ms);
  }

  /**
   * The first calls find a queue empty, and every later one waits in it. Where times merely vary,
   * some later call is as quick as the quickest of the first.
   */
  slowdown(cap: number): number | undefined {
    if (this.successes < cap * (1 + LATER_PER_FIRST)) return undefined;
    return Math.max(1, this.quickestLater) / Math.max(1, this.quickestFirst);
  }
}

/** The time in which an attempt has had any call open inside it. */
export class InnerTime {
  readonly open = { task: 0, request: 0 };
  private since = 0;
  private earlierMs = 0;
  private readonly clock: { read(): number };

  constructor(clock: { read(): number }) {
    this.clock = clock;
  }

  get isOpen(): boolean {
    return this.open.task + this.open.request > 0;
  }

  begin(lane: "task" | "request"): void {
    if (!this.isOpen) this.since = this.clock.read();
    this.open[lane]++;
  }

  end(lane: "task" | "request"): void {
    this.open[lane]--;
    if (!this.isOpen) this.earlierMs += this.clock.read() - this.since;
  }

  msAt(now: number): number {
    return this.earlierMs + (this.isOpen ? now - this.since : 0);
  }
}
