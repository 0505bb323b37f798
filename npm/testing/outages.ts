import { badValue, check, checkOptions, number } from "../api/options.ts";
import { ANYTHING, checkFault, OBJECT, SPAN } from "./rules.ts";
import type { VendorOutage } from "./types.ts";

const RULES = { from: SPAN, to: number("a number", (n) => n >= 0), fault: ANYTHING };

/** When the vendor is down, and how. Times are `performance.now()`. */
export class Outages {
  /** Told of each new schedule. */
  readonly watchers = new Set<() => void>();
  #periods: { from: number; to: number; fault: VendorOutage["fault"] }[] = [];

  static check(outage: VendorOutage): void {
    check("an outage", outage, OBJECT);
    checkOptions(outage, RULES);
    const { from = 0, to = Infinity, fault } = outage;
    if (to <= from) throw badValue("an outage's to", `later than its from, ${from}`, to);
    checkFault(fault, "an outage's fault", ["refuse"]);
  }

  schedule(outages: readonly VendorOutage[]): void {
    const now = performance.now();
    this.#periods = outages.map(({ from = 0, to = Infinity, fault }) => ({
      from: now + from,
      to: now + to,
      fault,
    }));
    for (const watcher of this.watchers) watcher();
  }

  faultAt(at: number): VendorOutage["fault"] | undefined {
    return this.#periods.find(({ from, to }) => from <= at && at < to)?.fault;
  }

  /** The next time that one begins or ends, or `Infinity`. */
  changeAfter(at: number): number {
    const edges = this.#periods.flatMap(({ from, to }) => [from, to]);
    return Math.min(...edges.filter((edge) => edge > at));
  }
}
