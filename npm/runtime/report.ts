// Reads the core's ledger, and gives it the public shape.

import type { Report, ScopeReport, Spending, Times } from "../api/report.ts";
import type { Pace } from "../api/stats.ts";
import { reportRow, reportSlice } from "../engine/queries.ts";
import * as wire from "../generated/wire.ts";
import { shownScope } from "./names.ts";

/** The first row is the run's own. */
export type Books = (wire.ReportRow & { slices: wire.Slice[] })[];

export function booksOf(id: number, now: number, passed: number): Books {
  return listOf((row) => reportRow(id, now, passed, row)).map((row, at) => ({
    ...row,
    slices: at > 0 ? listOf((index) => reportSlice(id, at, index)) : [],
  }));
}

export function reportOf(
  [run, ...rows]: Books,
  now: number,
  totals: Omit<Spending, "tokens">,
  concurrency: number,
): Omit<Report, "workerMs" | "requestMs" | "slowdown"> {
  const elapsedMs = run ? now - run.beganAt : 0;
  const timesOf = ({ heldMs = [], unheldMs = 0 }: Partial<wire.Tally> = {}): Times => ({
    heldMs: named(wire.OBSTACLES, heldMs),
    unheldMs,
    idleMs: Math.max(0, elapsedMs - unheldMs - total(heldMs)),
  });
  const limitOf = (pace: wire.Pace): Pace | undefined => pace.source && paceOf(pace, concurrency);
  const seen: string[] = [];
  const scopes = rows.map(({ subject, tally, beganAt, sliceMs, ...row }): ScopeReport => {
    const name = subject === "pool" || subject === "others" ? `(${subject})` : shownScope(row.name);
    const lane = subject === "others" ? undefined : row.isRequest ? "request" : "task";
    // The parts of an origin for each key or resource have nothing else that may be shown.
    seen.push(lane + name);
    const number = seen.filter((it) => it === lane + name).length;
    return {
      name: number > 1 ? `${name} #${number}` : name,
      type: subject as ScopeReport["type"],
      lane,
      ...tally,
      failed: total(tally.failures),
      failures: named(wire.CAUSES, tally.failures),
      ...spendingOf(tally),
      ...timesOf(tally),
      limit: limitOf(row.pace),
      timeline: row.slices.map(({ callMs, pace, ...slice }, index) => {
        const startMs = beganAt - run!.beganAt + index * sliceMs;
        const inFlight = callMs && callMs / Math.min(sliceMs, elapsedMs - startMs);
        return { startMs, ...slice, inFlight, limit: limitOf(pace) };
      }),
    };
  });
  scopes.sort((a, b) => +(b.lane === "request") - +(a.lane === "request"));
  const sliceMs = run?.sliceMs ?? 0;
  return { elapsedMs, concurrency, ...timesOf(run?.tally), ...spendingOf(totals), sliceMs, scopes };
}

export function paceOf(pace: wire.Pace | undefined, cap: number): Pace {
  return {
    concurrency: Math.min(pace?.concurrency ?? cap, cap),
    requestsPerSecond: pace?.requestsPerSecond,
    tokensPerMinute: pace?.tokensPerMinute,
    source: pace?.source,
  };
}

/** All that `read` gives, up to its first `undefined`. */
function listOf<Item>(read: (index: number) => Item | undefined): Item[] {
  const items: Item[] = [];
  for (let item = read(0); item; item = read(items.length)) items.push(item);
  return items;
}

function spendingOf({ usage, spent }: Omit<Spending, "tokens">): Spending {
  return { tokens: usage.inputTokens + usage.outputTokens, usage, spent };
}

function named<Name extends string>(names: readonly Name[], figures: number[]) {
  const byName: Partial<Record<Name, number>> = {};
  figures.forEach((figure, index) => {
    if (figure > 0) byName[names[index]!] = figure;
  });
  return byName;
}

function total(figures: number[]): number {
  return figures.reduce((sum, figure) => sum + figure, 0);
}
