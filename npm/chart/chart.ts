// Draws figures over time as SVG text. It needs no DOM, and serves every picture in the project.

import { escaped } from "./text.ts";

/** A value that holds from one time to another, in milliseconds from the left edge. */
export interface ChartStep {
  from: number;
  to: number;
  value: number;
}

export interface ChartSeries {
  /** The class of its paths, for a style sheet that wants other colours. */
  name: string;
  /** Bars stand on the earlier bars of the same time. A `shade` fills the height, `value` from 0 to 1. */
  shape: "bars" | "area" | "line" | "shade";
  colour: string;
  /** In order of time. */
  steps: readonly ChartStep[];
}

export interface ChartOptions {
  /** What it shows, for those who cannot see it. */
  label: string;
  width: number;
  height: number;
  spanMs: number;
  /** The value at the top. Default: a round number that all the series fit under. */
  top?: number | undefined;
  /** On a square-root scale, a few calls still show beside a burst of hundreds. */
  scale?: "linear" | "sqrt" | undefined;
  /** Later ones are drawn over earlier ones. */
  series: readonly ChartSeries[];
}

/** Room for the labels of the axes. */
const [LEFT, RIGHT, TOP, BOTTOM] = [48, 20, 8, 24];
const [GRID, INK] = ["#e4e7eb", "#59636e"];
const [SECOND, MINUTE, HOUR, DAY] = [1_000, 60_000, 3_600_000, 86_400_000];
const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];
/** The least distance between two labels. */
const [TIME_GAP, VALUE_GAP] = [64, 26];
const SHADE_OPACITY = 0.22;

type Stacked = ChartStep & { base: number };

/** An `<svg>` element. */
export function chart(options: ChartOptions): string {
  const { label, width, height, scale } = options;
  const series = stacked(options.series);
  const spanMs = options.spanMs || 1;
  const [right, floor] = [width - RIGHT, height - BOTTOM];
  const values = series.flatMap(({ shape, steps }) => (shape === "shade" ? [] : steps));
  const highest = options.top ?? values.reduce((most, it) => Math.max(most, it.base + it.value), 0);
  const gaps = Math.max(1, Math.floor((floor - TOP) / VALUE_GAP));
  const valueStep = roundUp((highest || 1) / gaps, highest >= 1 ? 1 : 0);
  const top = options.top || Math.ceil((highest || 1) / valueStep) * valueStep;

  const x = (ms: number) => tenths(LEFT + Math.min(ms / spanMs, 1) * (right - LEFT));
  const y = (value: number) =>
    tenths(floor - Math.min(value / top, 1) ** (scale === "sqrt" ? 0.5 : 1) * (floor - TOP));

  const levels =
    scale === "sqrt"
      ? [0, ...[1 / 64, 1 / 16, 1 / 4].map((share) => roundUp(top * share, 1)), top]
      : multiples(valueStep, top);
  const grid = [...new Set(levels)].map(
    (value) =>
      `<path class="grid" stroke="${GRID}" d="M${LEFT} ${y(value)}H${right}"/>` +
      `<text x="${LEFT - 8}" y="${y(value)}" dy="4" text-anchor="end">${short(value)}</text>`,
  );
  const least = (spanMs * TIME_GAP) / (right - LEFT);
  const timeStep = TIME_STEPS.find((step) => step >= least) ?? roundUp(least / DAY, 1) * DAY;
  const times = multiples(timeStep, spanMs).map(
    (ms) =>
      `<text x="${x(ms)}" y="${height - 6}" text-anchor="middle">${time(ms, timeStep)}</text>`,
  );

  const paths = series.map(({ name, shape, colour, steps }) => {
    const path = (paint: string, outline: string) =>
      outline && `<path class="${escaped(name)}" ${paint} d="${outline}"/>`;
    const [fill, stroke] = [`fill="${escaped(colour)}"`, `stroke="${escaped(colour)}"`];
    const shown = steps.filter(({ value }) => value > 0);
    if (shape === "bars") {
      const bar = ({ from, to, base, value }: Stacked) =>
        `M${x(from)} ${y(base)}V${y(base + value)}H${x(from + 0.85 * (to - from))}V${y(base)}z`;
      return path(fill, shown.map(bar).join(""));
    }
    if (shape === "shade") {
      const shade = ({ from, to, value }: ChartStep) => {
        const opacity = (SHADE_OPACITY * Math.min(value, 1)).toFixed(2);
        const paint = `${fill} fill-opacity="${opacity}" shape-rendering="crispEdges"`;
        return path(paint, `M${x(from)} ${TOP}H${x(to)}V${floor}H${x(from)}z`);
      };
      return joined(shown).map(shade).join("");
    }
    const isArea = shape === "area";
    const outline = joined(steps).map(({ from, to, value }, index, all) => {
      const start = all[index - 1]?.to === from ? "" : `M${x(from)} ${isArea ? floor : y(value)}`;
      const end = isArea && all[index + 1]?.from !== to ? `V${floor}` : "";
      return `${start}V${y(value)}H${x(to)}${end}`;
    });
    const paint = isArea ? `${fill} fill-opacity="0.16"` : 'fill="none"';
    return path(`${paint} ${stroke} stroke-width="1.5" stroke-linejoin="round"`, outline.join(""));
  });

  const size = `width="${+width}" height="${+height}" viewBox="0 0 ${+width} ${+height}"`;
  const style = `font-family="system-ui, sans-serif" font-size="12" fill="${INK}"`;
  const inside = [...grid, ...times, ...paths].join("");
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${style} role="img" aria-label="${escaped(label)}">${inside}</svg>`;
}

function stacked(series: readonly ChartSeries[]) {
  const heights = new Map<number, number>();
  return series.map((one) => ({
    ...one,
    steps: one.steps.map((step): Stacked => {
      if (one.shape !== "bars") return { ...step, base: 0 };
      const base = heights.get(step.from) ?? 0;
      heights.set(step.from, base + step.value);
      return { ...step, base };
    }),
  }));
}

/** Neighbours of one value become one step, which keeps the file small. */
function joined(steps: readonly ChartStep[]): ChartStep[] {
  const all: ChartStep[] = [];
  for (const step of steps) {
    const last = all.at(-1);
    if (last?.to === step.from && last.value === step.value) last.to = step.to;
    else all.push({ ...step });
  }
  return all;
}

/** To 1, 2 or 5 times a power of ten. */
function roundUp(value: number, least: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return Math.max(least, ([1, 2, 5].find((digit) => digit * power >= value) ?? 10) * power);
}

function multiples(step: number, last: number): number[] {
  // The margin is for steps such as 0.1, which a float cannot hold exactly.
  return Array.from({ length: Math.floor(last / step + 1e-9) + 1 }, (_, index) => index * step);
}

function tenths(value: number): number {
  return Math.round(value * 10) / 10;
}

function short(value: number): string {
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
}

function time(ms: number, step: number): string {
  if (step >= DAY) return `${ms / DAY} d`;
  if (step >= HOUR) return `${ms / HOUR} h`;
  return step >= MINUTE ? `${ms / MINUTE} min` : `${ms / SECOND} s`;
}
