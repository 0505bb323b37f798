export type Unit = "requests" | "tokens" | "inputTokens" | "outputTokens";

/** A rate limit, with its defaults filled in. */
export interface MeterSettings {
  unit: Unit;
  kind: "bucket" | "fixed" | "sliding";
  amount: number;
  capacity: number;
  per: number;
  countsRefusals: boolean;
}

interface Algorithm {
  waitFor(amount: number, now: number): number;
  /** `amount` was used evenly from `since` until `now`. */
  charge(amount: number, now: number, since: number): void;
  read(now: number): { remaining: number; reset: number };
}

/** Forgives the rounding of a client that waits exactly as long as it was told to. */
const EPSILON = 1e-6;

/** The count under one rate limit. Times are on the monotonic clock. */
export class Meter {
  readonly unit: Unit;
  readonly settings: MeterSettings;
  readonly #algorithm: Algorithm;
  /** What the answers that are being written use in a millisecond. It needs no timer. */
  #flow = 0;
  #chargedUntil = 0;

  constructor(settings: MeterSettings) {
    const { unit, kind, amount, capacity, per } = settings;
    this.unit = unit;
    this.settings = settings;
    this.#algorithm =
      kind === "bucket"
        ? bucket(capacity, amount / per)
        : (kind === "fixed" ? fixedWindow : slidingWindow)(capacity, per);
  }

  /** How long until `amount`, which is at most the capacity, would be admitted. */
  waitFor(amount: number, now: number): number {
    return this.#upTo(now).waitFor(amount, now);
  }

  charge(amount: number, now: number): void {
    if (Math.abs(amount) > EPSILON) this.#upTo(now).charge(amount, now, now);
  }

  changeFlow(perMs: number, now: number): void {
    this.#upTo(now);
    this.#flow += perMs;
  }

  read(now: number): { remaining: number; reset: number } {
    return this.#upTo(now).read(now);
  }

  #upTo(now: number): Algorithm {
    const flowed = this.#flow * (now - this.#chargedUntil);
    if (flowed > EPSILON) this.#algorithm.charge(flowed, now, this.#chargedUntil);
    this.#chargedUntil = now;
    return this.#algorithm;
  }
}

function bucket(capacity: number, perMs: number): Algorithm {
  let fullAt = -Infinity;
  const level = (now: number) => capacity - Math.max(0, fullAt - now) * perMs;
  return {
    waitFor: (amount, now) => (level(now) + EPSILON >= amount ? 0 : (amount - level(now)) / perMs),
    charge(amount, _now, since) {
      fullAt = Math.max(fullAt, since) + amount / perMs;
    },
    read: (now) => ({ remaining: level(now) + EPSILON, reset: Math.max(0, fullAt - now) }),
  };
}

function fixedWindow(capacity: number, per: number): Algorithm {
  let endsAt = -Infinity;
  let used = 0;
  const read = (now: number) => {
    if (now >= endsAt) [endsAt, used] = [(Math.floor(now / per) + 1) * per, 0];
    return { remaining: capacity - used + EPSILON, reset: endsAt - now };
  };
  return {
    read,
    waitFor: (amount, now) => (read(now).remaining >= amount ? 0 : endsAt - now),
    charge(amount, now) {
      read(now);
      used += amount;
    },
  };
}

function slidingWindow(capacity: number, per: number): Algorithm {
  const charges: { expiresAt: number; amount: number }[] = [];
  let used = 0;
  const read = (now: number) => {
    while (charges[0] && charges[0].expiresAt <= now) used -= charges.shift()?.amount ?? 0;
    return { remaining: capacity - used + EPSILON, reset: (charges[0]?.expiresAt ?? now) - now };
  };
  return {
    read,
    waitFor(amount, now) {
      let shortfall = amount - read(now).remaining;
      let admitsAt = now;
      for (const charge of charges) {
        if (shortfall <= 0) break;
        shortfall -= charge.amount;
        admitsAt = charge.expiresAt;
      }
      return admitsAt - now;
    },
    charge(amount, now) {
      charges.push({ expiresAt: now + per, amount });
      used += amount;
    },
  };
}
