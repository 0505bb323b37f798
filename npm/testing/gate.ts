import type { Dialect, Fields, Problem, Reading } from "./dialects.ts";
import { DEFAULT_QUOTA } from "./dialects.ts";
import type { Meter } from "./limits.ts";

export interface Refusal {
  status: number;
  problem: Problem;
  message: string;
  wait?: number;
}

/** Decides which requests are served. */
export class Gate {
  meters: Meter[] = [];
  seats = Infinity;
  quota = Infinity;
  #seated = 0;

  /** Without a refusal, the request is charged and holds a seat until `leave()`. */
  enter(tokens: number, dialect: Dialect, now: number): Refusal | undefined {
    if (this.quota <= 0) return { problem: "quota", ...(dialect.quota ?? DEFAULT_QUOTA) };
    const amountFor = (meter: Meter) => (meter.unit === "tokens" ? tokens : 1);
    const tooSmall = this.meters.find((meter) => amountFor(meter) > meter.capacity);
    if (tooSmall) {
      const message = `Request too large: Limit ${tooSmall.capacity}, Requested ${tokens}.`;
      return { status: 429, problem: "tooLarge", message };
    }

    const wait = () => Math.max(0, ...this.meters.map((m) => m.waitFor(amountFor(m), now)));
    const admitted = wait() === 0 && this.#seated < this.seats;
    for (const meter of this.meters) {
      if (admitted || meter.countsRefusals) meter.charge(amountFor(meter), now);
    }
    if (!admitted) {
      const message = "Too many requests.";
      return { status: 429, problem: "throttled", message, wait: wait() };
    }
    this.quota--;
    this.#seated++;
    return undefined;
  }

  leave(): void {
    this.#seated--;
  }

  /** The headers that publish the tightest limit of each unit. */
  budgets({ budget }: Dialect, now: number): Fields {
    if (!budget) return {};
    const readings = this.meters.map((meter): Reading => {
      const { remaining, reset } = meter.read(now);
      const { unit, capacity: limit, per } = meter;
      return { unit, limit, per, reset, remaining: Math.max(0, Math.floor(remaining)) };
    });
    readings.sort((a, b) => b.remaining - a.remaining || a.reset - b.reset);
    return Object.assign({}, ...readings.map(budget));
  }
}
