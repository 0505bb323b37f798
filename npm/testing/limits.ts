import { BOOLEAN, check, checkOptions, POSITIVE_INTEGER, RATE, type Rule } from "../api/options.ts";
import { Meter, type MeterSettings, type Unit } from "./meter.ts";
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
  /** Each model has a count of its own. Default: they share one. */
  perModel?: boolean;
  /** The models that it applies to. Default: every request. */
  models?: readonly string[];
}

export type VendorLimit =
  | (Rate & { requests: number })
  | (Rate & { tokens: number })
  | (Rate & { inputTokens: number })
  | (Rate & { outputTokens: number })
  | { inFlight: number };

/** One rate limit: the meter that counts a model's requests, if it applies to them. */
export type MeterOf = (model: string | undefined) => Meter | undefined;

const UNITS: Unit[] = ["requests", "tokens", "inputTokens", "outputTokens"];

const NAMES: Rule = [
  "an array of one or more names",
  (value) =>
    Array.isArray(value) && value.length > 0 && value.every((name) => typeof name === "string"),
];

const RATE_RULES = {
  ...Object.fromEntries(UNITS.map((unit) => [unit, RATE])),
  per: RATE,
  kind: oneOf(["bucket", "fixed", "sliding"]),
  burst: RATE,
  countsRefusals: BOOLEAN,
  perModel: BOOLEAN,
  models: NAMES,
};

export function buildLimits(limits: readonly VendorLimit[]): { rates: MeterOf[]; seats: number } {
  const rates: MeterOf[] = [];
  let seats = Infinity;
  for (const limit of limits) {
    checkOptions(limit, "inFlight" in limit ? { inFlight: POSITIVE_INTEGER } : RATE_RULES);
    if ("inFlight" in limit) seats = Math.min(seats, limit.inFlight);
    else rates.push(metersOf(limit, settingsOf(limit)));
  }
  return { rates, seats };
}

function metersOf({ perModel, models }: Rate, settings: MeterSettings): MeterOf {
  const meters = new Map<string | undefined, Meter>();
  return (model) => {
    if (models && (model === undefined || !models.includes(model))) return undefined;
    const key = perModel ? model : undefined;
    if (!meters.has(key)) meters.set(key, new Meter(settings));
    return meters.get(key);
  };
}

function settingsOf(limit: Rate & Partial<Record<Unit, number>>): MeterSettings {
  const [unit, another] = UNITS.filter((unit) => limit[unit] !== undefined);
  if (!unit || another) {
    throw new TypeError(
      "a limit takes exactly one of requests, tokens, inputTokens, outputTokens and inFlight",
    );
  }
  const amount = limit[unit] as number;
  const { per = unit === "requests" ? 1000 : 60_000, kind = "bucket", burst } = limit;
  if (burst !== undefined) check("the kind of a limit with a burst", kind, oneOf(["bucket"]));
  if (kind !== "bucket") check(`${unit} in a window`, amount, POSITIVE_INTEGER);
  const capacity = burst ?? Math.max(1, amount);
  return { unit, kind, amount, capacity, per, countsRefusals: limit.countsRefusals ?? false };
}
