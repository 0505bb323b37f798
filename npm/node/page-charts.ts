// The two charts that the page has for each scope.

import type { Report, ScopeReport, TimeSlice } from "../api/report.ts";
import { type ChartSeries, type ChartStep, chart } from "../chart/chart.ts";

export const COLOURS = {
  sent: "#5b9bd5",
  refused: "#d9480f",
  limit: "#1f2328",
  flight: "#0f8a76",
  outage: "#c2255c",
  paused: "#57606a",
  throttled: "#e8a100",
};

const WIDTH = 960;
/** Bars of fewer calls than this show chance more than a rate. */
const CALLS_A_BAR = 10;
const FEWEST_BARS = 30;
/** A limit far above the calls that were sent would flatten them. */
const HEADROOM = 2;

/** The same for all scopes, so that their bars line up. */
export function slicesABar({ scopes, elapsedMs, sliceMs }: Report): number {
  const [busiest] = scopes.toSorted((a, b) => b.sent - a.sent);
  const used = busiest?.timeline.filter(({ sent }) => sent > 0).length;
  if (!used) return 1;
  const wanted = Math.ceil((CALLS_A_BAR * used) / busiest.sent);
  return Math.max(1, Math.min(wanted, Math.floor(elapsedMs / sliceMs / FEWEST_BARS)));
}

export function chartsOf(scope: ScopeReport, report: Report, perBar: number): [string, string] {
  const { timeline } = scope;
  const { sliceMs, elapsedMs, concurrency } = report;
  const spanMs = Math.max(elapsedMs, sliceMs);

  /** A step for every `size` slices, where `of` gives a value. */
  function steps(size: number, of: (slices: TimeSlice[], ms: number) => number | undefined) {
    const all: ChartStep[] = [];
    for (let at = 0; at < timeline.length; at += size) {
      const from = timeline[at]!.startMs;
      const to = Math.min(timeline[at + size]?.startMs ?? from + size * sliceMs, spanMs);
      const value = of(timeline.slice(at, at + size), Math.max(to - from, sliceMs));
      if (value !== undefined) all.push({ from, to, value });
    }
    return all;
  }
  const series = (name: keyof typeof COLOURS, shape: ChartSeries["shape"], steps: ChartStep[]) => ({
    name,
    shape,
    colour: COLOURS[name],
    steps,
  });
  const rate = (of: (slice: TimeSlice) => number) =>
    steps(perBar, (slices, ms) => (1_000 * slices.reduce((sum, it) => sum + of(it), 0)) / ms);
  const each = (of: (slice: TimeSlice) => number | undefined) => steps(1, ([slice]) => of(slice!));

  const shades = (["throttled", "paused", "outage"] as const).map((reason) => {
    const shares = each((slice) => Math.round((10 * slice[`${reason}Ms`]) / sliceMs) / 10);
    return series(reason, "shade", shares);
  });
  const sent = rate((slice) => slice.sent);
  const refused = rate((slice) => slice.throttled);
  // A refusal may be heard in the bar after the one that its call was sent in.
  const rest = sent.map((bar, at) => ({
    ...bar,
    value: Math.max(0, bar.value - refused[at]!.value),
  }));
  const reach = HEADROOM * Math.max(0, ...sent.map(({ value }) => value));
  const pace = each(({ limit }) => limit?.requestsPerSecond).filter(({ value }) => value <= reach);
  const cap = each(({ limit }) =>
    limit && limit.concurrency < concurrency ? limit.concurrency : undefined,
  );
  const inFlight = each((slice) => Math.round(slice.inFlight * 100) / 100);

  const draw = (label: string, height: number, ...more: ChartSeries[]) =>
    chart({ label, width: WIDTH, height, spanMs, series: [...shades, ...more] });
  return [
    draw(
      "Calls sent and refused each second, and the pace",
      140,
      series("sent", "bars", rest),
      series("refused", "bars", refused),
      series("limit", "line", pace),
    ),
    draw("Calls in flight", 96, series("flight", "area", inFlight), series("limit", "line", cap)),
  ];
}
