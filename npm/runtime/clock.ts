/** How early a real timer can seem to fire, because timers and the clock round differently. */
const TIMER_SLACK = 2;

/** Monotonic time. The host's clock is looked up at each reading, so fake timers work. */
export class Clock {
  /** As last read. */
  now = 0;
  private offset = 0;

  read(): number {
    const time = performance.now() + this.offset;
    // A fake clock that is installed or removed starts again from its own origin.
    if (time < this.now) this.offset += this.now - time;
    else this.now = time;
    return this.now;
  }

  /** A timer set for `due` has fired. Some fake timers do that without moving the clock. */
  reach(due: number): void {
    const lag = due - this.read();
    if (lag < TIMER_SLACK) return;
    this.offset += lag;
    this.now = due;
  }
}
