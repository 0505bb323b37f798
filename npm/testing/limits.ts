import { BOOLEAN, check, checkOptions, POSITIVE_INTEGER, RATE } from "../api/options.ts";
import { oneOf } from "./rules.ts";

interface Rate {
  /** The period, in milliseconds. Default: a second for requests, a minute for tokens. */
  per?: number;
  /** A bucket refills all the time, a fixed window all at once. Default: `"bucket"`. */
  kind?: "bucket" | "fixed" | "sliding";
  /** What a full bucket holds. Default: one period's worth. */
  burst?: number;
  /** Refused requests are charged too, so that hammering prolongs the refusal. */
  countsRefusals?: boolean;
}

export type VendorLimit =
  (Rate & { requests: number }) | (Rate & { tokens: number }) | { inFlight: number };

/** One rate limit. Times are on the monotonic clock. */
export interface Meter {
  readonly unit: "requests" | "tokens";
  readonly capacity: number;
  readonly per: number;
  readonly countsRefusals: boolean;
  /** How long until `amount`, which is at most the capacity, would be admitted. */
  waitFor(amount: number, now: number): number;
  charge(amount: number, now: number): void;
  read(now: number): { remaining: number; reset: number };
}

type Algorithm = Pick<Meter, "waitFor" | "charge" | "read">;

/** Forgives the rounding of a client that waits exactly as long as it was told to. */
const EPSILON = 1e-6;

const RATE_RULES = {
  requests: RATE,
  tokens: RATE,
  per: RATE,
  kind: oneOf(["bucket", "fixed", "sliding"]),
  burst: RATE,
  countsRefusals: BOOLEAN,
};

export function buildLimits(limits: readonly VendorLimit[]): { meters: Meter[]; seats: number } {
  const meters: Meter[] = [];
  let seats = Infinity;
  for (const limit of limits) {
    checkOptions(limit, "inFlight" in limit ? { inFlight: POSITIVE_INTEGER } : RATE_RULES);
    if ("inFlight" in limit) seats = Math.min(seats, limit.inFlight);
    else meters.push(meterFor(limit));
  }
  return { meters, seats };
}

function meterFor(limit: Rate & { requests?: number; tokens?: number }): Meter {
  if ((limit.requests === undefined) === (limit.tokens === undefined)) {
    throw new TypeError("a limit takes exactly one of requests, tokens and inFlight");
  }
  const unit = limit.requests === undefined ? "tokens" : "requests";
  const amount = limit[unit] as number;
  const { per = unit === "tokens" ? 60_000 : 1000, kind = "bucket", burst } = limit;
  if (burst !== undefined) check("the kind of a limit with a burst", kind, oneOf(["bucket"]));
  if (kind !== "bucket") check(`${unit} in a window`, amount, POSITIVE_INTEGER);
  const capacity = burst ?? Math.max(1, amount);
  const algorithm =
    kind === "bucket"
      ? bucket(capacity, amount / per)
      : (kind === "fixed" ? fixedWindow : slidingWindow)(capacity, per);
  return { unit, capacity, per, countsRefusals: limit.countsRefusals ?? false, ...algorithm };
}

function bucket(capacity: number, perMs: number): Algorithm {
  let fullAt = -Infinity;
  const level = (now: number) => capacity - Math.max(0, fullAt - now) * perMs;
  return {
    waitFor: (amount, now) => (level(now) + EPSILON >= amount ? 0 : (amount - level(now)) / perMs),
    charge(amount, now) {
      fullAt = Math.max(fullAt, now) + amount / perMs;
    },
    read: (now) => ({ remaining: level(now) + EPSILON, reset: Math.max(0, fullAt - now) }),
  };
}

function fixedWindow(capacity: number, per: number): Algorithm {
  let endsAt = -Infinity;
  let used = 0;
  const read = (now: number) => {
    if (now >= endsAt) [endsAt, used] = [(Math.floor(now / per) + 1) * per, 0];
    return { remaining: capacity - used, reset: endsAt - now };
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
    return { remaining: capacity - used, reset: (charges[0]?.expiresAt ?? now) - now };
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
