import { type ChartStep, chart, type VendorRequest } from "paceline/testing";

/** The same for both charts, so that they can be compared by eye. */
export interface Axes {
  /** The `performance.now()` at the left edge. */
  origin: number;
  span: number;
  calls: number;
}

const BAR_MS = 100;

/** An SVG that plots calls in flight as an area, and 429s as bars. The style sheet colours them. */
export function chartOf(requests: readonly VendorRequest[], axes: Axes, now: number): string {
  const colour = "currentColor";
  return chart({
    label: "Calls in flight and 429s over time",
    width: 520,
    height: 230,
    spanMs: axes.span,
    top: axes.calls,
    scale: "sqrt",
    series: [
      { name: "flight", shape: "area", colour, steps: inFlight(requests, axes.origin, now) },
      { name: "refused", shape: "bars", colour, steps: refusals(requests, axes.origin) },
    ],
  });
}

/** The number in flight after each change, leaving out the blink between one call and the next. */
function inFlight(requests: readonly VendorRequest[], origin: number, now: number): ChartStep[] {
  const changes = requests.flatMap(({ startedAt, endedAt }) => [
    { at: startedAt, by: 1 },
    ...(endedAt === undefined ? [] : [{ at: endedAt, by: -1 }]),
  ]);
  changes.sort((a, b) => a.at - b.at || a.by - b.by);
  let value = 0;
  const levels = changes.flatMap(({ at, by }, n) => {
    value += by;
    const next = changes[n + 1];
    return by < 0 && next && next.at - at < 8 ? [] : [{ from: at - origin, value }];
  });
  return levels.map((level, n) => ({ ...level, to: levels[n + 1]?.from ?? now - origin }));
}

function refusals(requests: readonly VendorRequest[], origin: number): ChartStep[] {
  const counts = new Map<number, number>();
  for (const { status, endedAt = origin } of requests) {
    const ms = Math.floor((endedAt - origin) / BAR_MS) * BAR_MS;
    if (status === 429) counts.set(ms, (counts.get(ms) ?? 0) + 1);
  }
  return Array.from(counts, ([from, value]) => ({ from, to: from + BAR_MS, value }));
}
