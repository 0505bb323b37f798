import type { Counts, MemberStats, Pace, Stats } from "../api/stats.ts";
import type { Usage } from "../api/usage.ts";
import { NO_USAGE } from "../api/usage.ts";
import type * as wire from "../generated/wire.ts";
import { shownScope } from "./shown.ts";
import { sum } from "./usage.ts";

export function noCounts(): Counts {
  return { running: 0, waiting: 0, succeeded: 0, failed: 0, retries: 0, throttled: 0 };
}

export function paceOf(pace: wire.Pace | undefined, cap: number): Pace {
  return {
    concurrency: Math.min(pace?.concurrency ?? cap, cap),
    requestsPerSecond: pace?.requestsPerSecond,
    tokensPerMinute: pace?.tokensPerMinute,
    source: pace?.source,
  };
}

/** The second argument has what the core does not know of, and gets what it does added. */
export function statsOf(
  core: wire.Stats | undefined,
  { tasks, requests, usage }: Pick<Stats, "tasks" | "requests"> & { usage: Usage | undefined },
  cap: number,
  isPaused: boolean,
): Stats {
  for (const name of Object.keys(tasks) as (keyof Counts)[]) {
    tasks[name] += core?.tasks[name] ?? 0;
    requests[name] += core?.requests[name] ?? 0;
  }
  return {
    // A task and the request that it is waiting for are one call at the provider.
    running: Math.max(tasks.running, requests.running),
    waiting: tasks.waiting + requests.waiting,
    retries: tasks.retries + requests.retries,
    throttled: tasks.throttled + requests.throttled,
    ...limitsOf(core, cap),
    ...(isPaused && { limitedBy: "paused" }),
    usage: sum(usage, core?.usage ?? NO_USAGE),
    spent: core?.spent ?? 0,
    tasks,
    requests,
  };
}

export function memberStatsOf(
  name: string,
  core: wire.Stats | undefined,
  cap: number,
): MemberStats {
  const attempts = core?.attempts ?? { running: 0, served: 0, throttled: 0, failed: 0 };
  return { name: shownScope(name), ...attempts, ...limitsOf(core, cap) };
}

function limitsOf(core: wire.Stats | undefined, cap: number) {
  const { limitedBy, limitedUntil } = core ?? {};
  return {
    ...paceOf(core?.pace, cap),
    // The driver knows of a `resume` before the core does.
    limitedBy: limitedBy === "paused" ? undefined : limitedBy,
    limitedUntil: limitedUntil === undefined ? undefined : Math.ceil(Date.now() + limitedUntil),
  };
}
