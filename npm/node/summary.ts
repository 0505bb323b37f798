// A report in plain words.

import type { Report, ScopeReport, Times } from "../api/report.ts";
import type { Obstacle, Pace, PaceSource } from "../api/stats.ts";
import { amount, count, elapsed } from "./figures.ts";

export type Use = Obstacle | "unheld" | "idle";

/** What the time went on, and what would shorten it. */
const USES: Record<Use, [words: string, advice: string]> = {
  concurrency: ["at the cap", "raise concurrency"],
  pace: [
    "at the provider's limit",
    "get a higher limit, or pool more keys; a higher cap won't help",
  ],
  throttled: ["waiting after refusals", "get a higher limit, or pool more keys"],
  requestsPerSecond: ["at requestsPerSecond", "raise requestsPerSecond, if the provider allows"],
  requestsPerMinute: ["at requestsPerMinute", "raise requestsPerMinute, if the provider allows"],
  tokensPerMinute: ["at tokensPerMinute", "raise tokensPerMinute, or ask for fewer tokens"],
  latency: ["sparing a slow server", "give the server more capacity"],
  outage: ["in an outage", "have a pool with a member elsewhere, to take over in an outage"],
  backoff: ["waiting to retry", "find out why calls fail; onEvent gives each status"],
  quota: ["out of quota", "top up the quota"],
  unauthorized: ["with a refused key", "replace the key"],
  budget: ["waiting for room in the budget", "raise the budget, or limit each call's output"],
  store: ["waiting for the store", "raise the limits that the replicas share, or check the store"],
  paused: ["paused", "call resume() sooner"],
  unheld: ["with room to spare", "speed up the calls or their source; no limit was in the way"],
  idle: ["idle", "speed up the code around the calls; no limit was in the way"],
};

const SOURCES: Record<PaceSource, string> = {
  options: "set in the options",
  headers: "read from headers",
  refusals: "learned from refusals",
  overload: "learned from overload errors",
  latency: "learned from latency",
};

const MOST_USES = 3;
const MOST_NAMES = 3;
const LONGEST_NAME = 80;

/**
 * What limited the run, and what would make it faster. `isOlder`: the limiter was in use before the
 * batch that is being summed up, so the time between batches is left out.
 */
export function summaryOf(report: Report, isOlder = false): string[] {
  const { scopes, tokens, spent } = report;
  const uses = usesOf(isOlder ? { ...report, idleMs: 0 } : report);
  const [main] = uses;
  const limits = oneOfEach(scopes.filter(({ limit }) => limit));
  // The rest of a pool may have hidden them from the run's own times.
  const outages = oneOfEach(scopes.filter(({ name, heldMs }) => name && heldMs.outage))
    .slice(0, MOST_NAMES)
    .map(({ name, heldMs }) => `${printable(name)} for ${elapsed(heldMs.outage!)}`);
  const more = limits.length - MOST_NAMES;
  // A worker that fails with its request would be counted twice.
  const requests = failuresOf(scopes.filter(({ lane }) => lane !== "task"));
  const failures = requests || failuresOf(scopes);
  const shares = uses.slice(0, MOST_USES).filter(({ share }) => share >= 0.005);
  // Without a price, what is spent is the tokens again.
  const used = [
    tokens > 0 && `${count(tokens)} tokens`,
    spent > 0 && spent !== tokens && `${amount(spent)} of the budget`,
  ].filter(Boolean);
  const lines = [
    main && `Time: ${shares.map(({ share, words }) => `${percent(share)} ${words}`).join(", ")}.`,
    ...limits.slice(0, MOST_NAMES).map(({ name, limit }) => {
      const whose = name && ` of ${printable(name)}`;
      return `Limit${whose}: ${limitOf(limit!, report.concurrency)}.`;
    }),
    more > 0 && `Limits of ${more} more ${more === 1 ? "scope" : "scopes"} are in the report.`,
    outages.length > 0 && `Outages: ${outages.join(", ")}.`,
    failures && `Failed${requests ? " requests" : ""}: ${failures}.`,
    used.length > 0 && `Used: ${used.join(", ")}.`,
    main && `To go faster: ${adviceFor(main.use, report)}.`,
  ].filter((line): line is string => !!line);
  if (!isOlder || lines.length === 0) return lines;
  return [`Over all the limiter's ${elapsed(report.elapsedMs)}, not only this batch:`, ...lines];
}

/** The largest comes first. */
export function usesOf({ heldMs, unheldMs, idleMs }: Times) {
  const times = Object.entries({ ...heldMs, unheld: unheldMs, idle: idleMs }) as [Use, number][];
  const whole = times.reduce((sum, [, ms]) => sum + ms, 0);
  return times
    .filter(([use, ms]) => ms > 0 && Object.hasOwn(USES, use))
    .sort(([, a], [, b]) => b - a)
    .map(([use, ms]) => ({ use, ms, share: ms / whole, words: USES[use][0] }));
}

export function limitOf(limit: Pace, cap: number): string {
  const { requestsPerSecond: rate, tokensPerMinute, concurrency, source } = limit;
  const figures = [
    rate && (rate < 1 ? `${amount(rate * 60)} calls a minute` : `${amount(rate)} calls a second`),
    tokensPerMinute && `${count(tokensPerMinute)} tokens a minute`,
    (concurrency < cap || (!rate && !tokensPerMinute)) && `${count(concurrency)} at once`,
  ];
  return [...figures, source && SOURCES[source]].filter(Boolean).join(", ");
}

/** Empty if there are none. */
export function failuresOf(scopes: ScopeReport[]): string {
  const totals = new Map<string, number>();
  for (const [cause, calls] of scopes.flatMap(({ failures }) => Object.entries(failures))) {
    totals.set(cause, (totals.get(cause) ?? 0) + calls);
  }
  const causes = [...totals].sort(([, a], [, b]) => b - a);
  return causes.map(([cause, calls]) => `${count(calls)} ${cause}`).join(", ");
}

export function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

function adviceFor(use: Use, { concurrency, scopes }: Report): string {
  const [, advice] = USES[use];
  if (use !== "concurrency") return advice;
  const held = ({ heldMs }: ScopeReport) => heldMs.concurrency ?? 0;
  const [longest] = scopes.toSorted((a, b) => held(b) - held(a) || byWeight(a, b));
  const own = longest?.limit?.source === "options" ? longest.limit.concurrency : concurrency;
  if (own < concurrency) return `${advice} above ${count(own)} for ${printable(longest!.name)}`;
  const caveat = scopes.some(({ throttled }) => throttled > 0)
    ? ", though the provider has refused some calls already"
    : "; nothing was refused";
  return `${advice} above ${count(concurrency)}${caveat}`;
}

/** One lane of each scope, the busiest first. A pool's queue only repeats its members. */
function oneOfEach(scopes: ScopeReport[]): ScopeReport[] {
  const sorted = scopes.filter(({ type }) => type !== "pool").sort(byWeight);
  return sorted.filter((scope) => sorted.find(({ name }) => name === scope.name) === scope);
}

/** Requests say more of a provider than the tasks around them. */
function byWeight(a: ScopeReport, b: ScopeReport): number {
  return Number(b.lane === "request") - Number(a.lane === "request") || b.sent - a.sent;
}

/** A name may come from anywhere, and must not move the cursor or turn the line around. */
function printable(name: string): string {
  const plain = name.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, "\ufffd");
  return plain.length > LONGEST_NAME ? `${plain.slice(0, LONGEST_NAME)}…` : plain;
}
