import {
  DEFAULT_QUOTA,
  type Dialect,
  type Problem,
  type Reading,
  type Readings,
} from "./dialects.ts";
import type { MeterOf } from "./limits.ts";
import type { Meter, Unit } from "./meter.ts";

export interface Refusal {
  status: number;
  problem: Problem;
  message: string;
  wait?: number;
}

/** What a request costs at its arrival. */
export interface Charge {
  model: string | undefined;
  tokens: number;
  inputTokens: number;
}

/** Decides which requests are served. */
export class Gate {
  rates: MeterOf[] = [];
  seats = Infinity;
  quota = Infinity;
  #seated = 0;

  metersFor(model: string | undefined): Meter[] {
    return this.rates.map((meterOf) => meterOf(model)).filter((meter) => meter !== undefined);
  }

  /** Without a refusal, the request is charged and holds a seat until `leave()`. */
  enter(meters: Meter[], charge: Charge, dialect: Dialect, now: number): Refusal | undefined {
    if (this.quota <= 0) return { problem: "quota", ...(dialect.quota ?? DEFAULT_QUOTA) };
    // Output is charged later, so a request needs only room for its first token.
    const needs = (unit: Unit) =>
      unit === "requests" || unit === "outputTokens" ? 1 : charge[unit];
    const tooSmall = meters.find(({ unit, settings }) => needs(unit) > settings.capacity);
    if (tooSmall) {
      const { unit, capacity } = tooSmall.settings;
      const message = `Request too large: Limit ${capacity}, Requested ${needs(unit)}.`;
      return { status: 429, problem: "tooLarge", message };
    }

    const waitAt = (meter: Meter) => meter.waitFor(needs(meter.unit), now);
    const admitted = meters.every((meter) => waitAt(meter) === 0) && this.#seated < this.seats;
    for (const meter of meters) {
      const isCharged = admitted || meter.settings.countsRefusals;
      if (isCharged && meter.unit !== "outputTokens") meter.charge(needs(meter.unit), now);
    }
    if (admitted) {
      this.quota--;
      this.#seated++;
      return undefined;
    }

    const waits = meters.map(waitAt);
    const wait = Math.max(0, ...waits);
    const slowest = wait > 0 ? meters[waits.indexOf(wait)] : undefined;
    let message = "Too many requests.";
    // The dialects have words only for limits by the minute.
    if (dialect.shortage && slowest?.settings.per === 60_000) {
      const { unit, amount: limit, capacity } = slowest.settings;
      const used = Math.round(capacity - slowest.read(now).remaining);
      const { model = "mock" } = charge;
      message = dialect.shortage({ model, unit, limit, used, requested: needs(unit), wait });
    }
    return { status: 429, problem: "throttled", message, wait };
  }

  leave(): void {
    this.#seated--;
  }
}

/** The tightest limit of each unit. */
export function readMeters(meters: Meter[], now: number): Readings {
  const readings = meters.map((meter): Reading => {
    const { remaining: exact, reset } = meter.read(now);
    const { unit, capacity: limit, per } = meter.settings;
    const remaining = Math.max(0, Math.floor(exact));
    return { unit, limit, per, remaining, reset, resetAt: Date.now() + reset };
  });
  readings.sort((a, b) => b.remaining - a.remaining || a.reset - b.reset);
  return Object.fromEntries(readings.map((reading) => [reading.unit, reading]));
}
