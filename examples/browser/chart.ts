import type { VendorRequest } from "paceline/testing";

/** The same for both charts, so that they can be compared by eye. */
export interface Axes {
  /** The `performance.now()` at the left edge. */
  origin: number;
  span: number;
  calls: number;
}

const [LEFT, RIGHT, TOP, BOTTOM] = [34, 508, 10, 206];
const BAR_MS = 100;

/** The inside of an SVG that plots calls in flight as an area, and 429s as bars. */
export function chart(requests: readonly VendorRequest[], axes: Axes, now: number): string {
  const x = (ms: number) => LEFT + (ms / axes.span) * (RIGHT - LEFT);
  // On a linear scale, a few calls in flight would vanish beside a burst of hundreds.
  const y = (calls: number) => BOTTOM - Math.sqrt(calls / axes.calls) * (BOTTOM - TOP);

  const levels = [0, 4, 16, 50, 100, 200, 400].filter((calls) => calls <= axes.calls);
  const grid = levels.map(
    (calls) => `<path class="grid" d="M${LEFT} ${y(calls)}H${RIGHT}"/>
      <text x="${LEFT - 8}" y="${y(calls) + 4}" text-anchor="end">${calls}</text>`,
  );
  const step = 1000 * Math.ceil(axes.span / 8000);
  for (let ms = 0; ms <= axes.span; ms += step) {
    grid.push(`<text x="${x(ms)}" y="${BOTTOM + 21}" text-anchor="middle">${ms / 1000} s</text>`);
  }

  const steps = inFlight(requests).map(([at, calls]) => `H${x(at - axes.origin)}V${y(calls)}`);
  const area = `M${LEFT} ${BOTTOM}${steps.join("")}H${x(now - axes.origin)}V${BOTTOM}`;
  const width = Math.max(1, x(BAR_MS) - LEFT - 1);
  const bars = Array.from(
    refusals(requests, axes.origin),
    ([ms, calls]) => `M${x(ms)} ${BOTTOM}V${y(calls)}h${width}V${BOTTOM}`,
  );
  return `${grid.join("")}<path class="flight" d="${area}"/>
    <path class="refused" d="${bars.join("")}"/>`;
}

/** The number in flight after each change, leaving out the blink between one call and the next. */
function inFlight(requests: readonly VendorRequest[]): [at: number, calls: number][] {
  const changes = requests.flatMap(({ startedAt, endedAt }) => [
    { at: startedAt, by: 1 },
    ...(endedAt === undefined ? [] : [{ at: endedAt, by: -1 }]),
  ]);
  changes.sort((a, b) => a.at - b.at || a.by - b.by);
  let calls = 0;
  return changes.flatMap(({ at, by }, n) => {
    calls += by;
    const next = changes[n + 1];
    return by < 0 && next && next.at - at < 8 ? [] : [[at, calls]];
  });
}

function refusals(requests: readonly VendorRequest[], origin: number): Map<number, number> {
  const counts = new Map<number, number>();
  for (const { status, endedAt = origin } of requests) {
    const ms = Math.floor((endedAt - origin) / BAR_MS) * BAR_MS;
    if (status === 429) counts.set(ms, (counts.get(ms) ?? 0) + 1);
  }
  return counts;
}
