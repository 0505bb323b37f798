// A report in plain words.

import type { Progress } from "../api/progress.ts";
import { printable } from "../api/reason.ts";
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
  backoff: ["waiting to retry", "find out why attempts fail; each outcome lists its own"],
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
/** From this `slowdown` on, calls are taken to be queueing. */
const QUEUEING = 2;

/**
 * What failed, what limited the run, and what would make it faster. `batch` is the last progress of
 * the batch that is being summed up, if one is. `isOlder`: the limiter was in use before that batch,
 * so the time between batches is left out.
 */
export function summaryOf(report: Report, batch?: Progress, isOlder = false): string[] {
  const { scopes, tokens, spent } = report;
  const uses = usesOf(isOlder ? { ...report, idleMs: 0 } : report);
  const [main] = uses;
  const limits = oneOfEach(scopes.filter(({ limit }) => limit));
  // The rest of a pool may have hidden them from the run's own times.
  const outages = oneOfEach(scopes.filter(({ name, heldMs }) => name && heldMs.outage))
    .slice(0, MOST_NAMES)
    .map(({ name, heldMs }) => `${printable(name)} for ${elapsed(heldMs.outage!)}`);
  const more = limits.length - MOST_NAMES;
  const shares = uses.slice(0, MOST_USES).filter(({ share }) => share >= 0.005);
  const ofBatch = batch?.spent;
  // Without a price, what is spent is the tokens again.
  const used = [
    tokens > 0 && `${count(tokens)} tokens`,
    spent > 0 && spent !== tokens && `${amount(spent)} of the budget`,
  ].filter(Boolean);
  const lines = [
    main && `Time: ${shares.map(({ share, words }) => `${percent(share)} ${words}`).join(", ")}.`,
    workOf(report),
    ...limits.slice(0, MOST_NAMES).map(({ name, limit }) => {
      const whose = name && ` of ${printable(name)}`;
      return `Limit${whose}: ${limitOf(limit!, report.concurrency)}.`;
    }),
    more > 0 && `Limits of ${more} more ${more === 1 ? "scope" : "scopes"} are in the report.`,
    outages.length > 0 && `Outages: ${outages.join(", ")}.`,
    used.length > 0 && `Used: ${used.join(", ")}.`,
    ofBatch !== undefined && `Spent of the batch's budget, in all its runs: ${amount(ofBatch)}.`,
    main && adviceFor(main.use, report),
  ].filter((line): line is string => !!line);
  if (isOlder && lines.length > 0) {
    lines.unshift(`Over all the limiter's ${elapsed(report.elapsedMs)}, not only this batch:`);
  }
  return [...whatFailed(report, batch), ...lines];
}

/** A batch knows each failure's words. A report alone has only their causes. */
function whatFailed({ scopes }: Report, batch: Progress | undefined): string[] {
  if (!batch?.failures) {
    // A worker that fails with its request would be counted twice.
    const requests = failuresOf(scopes.filter(({ lane }) => lane !== "task"));
    const failures = requests || failuresOf(scopes);
    return failures ? [`Failed${requests ? " requests" : ""}: ${failures}.`] : [];
  }
  const failed = batch.failures.filter(({ isSkipped }) => !isSkipped).slice(0, MOST_NAMES);
  const skipped = batch.failures.find(({ isSkipped }) => isSkipped);
  const others = failed.reduce((left, group) => left - group.count, batch.failed);
  return [
    ...failed.map(({ count: items, reason }) =>
      items === 1 ? `1 failed: ${reason}` : `${count(items)} failed, the first with: ${reason}`,
    ),
    ...(others > 0 ? [`${count(others)} failed in other ways.`] : []),
    ...(skipped ? [`${count(batch.skipped)} skipped: ${skipped.reason}`] : []),
  ];
}

/** Whose time the calls took. */
function workOf({ workerMs, requestMs }: Report): string | false {
  if (!requestMs) {
    return (
      workerMs > 0 && "Calls: all in the workers' own code; no request went through this limiter."
    );
  }
  const share = requestMs / (requestMs + workerMs);
  return `Calls: ${percent(share)} at the provider, ${percent(1 - share)} in the workers' own code.`;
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

/** Only what the report gives evidence for. */
function adviceFor(use: Use, report: Report): string | false {
  const { scopes, workerMs, requestMs, slowdown = 1 } = report;
  const total = (figure: (scope: ScopeReport) => number | undefined) =>
    scopes.reduce((sum, scope) => sum + (figure(scope) ?? 0), 0);
  const timeoutsOf = (lane: string) => total((it) => (it.lane === lane ? it.failures.timeout : 0));
  const isOwn = workerMs > requestMs;
  const succeeded = total((scope) => scope.succeeded);
  if (total(({ failures }) => failures.unauthorized) > succeeded)
    return "The provider refuses the key.";
  if (isOwn && timeoutsOf("task") > 0 && timeoutsOf("request") === 0) {
    return "Workers ran out of time in their own code. Look for a lock or a connection that they wait for.";
  }
  // How fast calls fail is of no interest.
  if (total(({ failed }) => failed) >= succeeded) return false;
  if (use !== "concurrency" && use !== "unheld") return `To go faster: ${USES[use][1]}.`;
  if (total(({ failures }) => failures.timeout) > 0) {
    return "Some calls ran out of time. If they had hung, a shorter timeout would end them sooner.";
  }
  if (use === "unheld") return `To go faster: ${USES[use][1]}.`;
  if (slowdown >= QUEUEING) {
    const where = isOwn ? "for something that the workers use" : "at the server";
    return `Later calls took ${amount(slowdown)} times as long as the first, as if queueing ${where}. A higher cap won't help that.`;
  }
  if (isOwn && requestMs > 0) return "To go faster: speed up what the workers do between requests.";
  return total(({ retries, throttled }) => retries + throttled) === 0 && capAdvice(report);
}

function capAdvice({ concurrency, scopes, requestMs }: Report): string {
  const held = ({ heldMs }: ScopeReport) => heldMs.concurrency ?? 0;
  const [longest] = scopes.toSorted((a, b) => held(b) - held(a) || byWeight(a, b));
  const own = longest?.limit?.source === "options" ? longest.limit.concurrency : concurrency;
  const above =
    own < concurrency ? `${count(own)} for ${printable(longest!.name)}` : count(concurrency);
  const caveat =
    requestMs > 0 ? "; nothing was refused" : ", if what the workers use can take more";
  return `To go faster: ${USES.concurrency[1]} above ${above}${caveat}.`;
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
