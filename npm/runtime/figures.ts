import type { Report } from "../api/report.ts";
import type { Counts, MemberStats, Stats } from "../api/stats.ts";
import { NO_USAGE } from "../api/usage.ts";
import { stats } from "../engine/queries.ts";
import type * as wire from "../generated/wire.ts";
import type { FastPath } from "./fast-path.ts";
import { ownMs } from "./history.ts";
import { shownScope } from "./names.ts";
import type { Runtime, Submission } from "./ports.ts";
import { type Books, booksOf, paceOf, reportOf } from "./report.ts";
import { sum } from "./usage.ts";

type Port = Runtime & { readonly id: number; readonly isPaused: boolean };

/** A limiter's stats and report: the core's, with what it has forgotten or has yet to hear of. */
export class Figures {
  /** Calls in the outbox. */
  unsentTasks = 0;
  unsentRequests = 0;
  /** As they stood when the core last forgot the limiter. */
  earlierBooks: Books = [];
  private earlier: Stats | undefined = undefined;
  private readonly runtime: Port;
  private readonly fastPath: FastPath;

  constructor(runtime: Port, fastPath: FastPath) {
    this.runtime = runtime;
    this.fastPath = fastPath;
  }

  clearUnsent(): void {
    this.unsentTasks = this.unsentRequests = 0;
  }

  /** The core is about to forget the limiter. */
  carryOver(): void {
    this.earlier = this.stats();
    this.earlierBooks = this.books().map((row) => ({ ...row, slices: [] }));
  }

  stats(scope?: string): Stats {
    const { earlier, fastPath } = this;
    const { options, pool, isPaused } = this.runtime;
    const core = this.ask(scope);
    const tasks = added(earlier?.tasks, core?.tasks);
    const requests = added(earlier?.requests, core?.requests);
    tasks.waiting += this.unsentTasks;
    requests.waiting += this.unsentRequests;
    tasks.succeeded += fastPath.passed;
    for (const call of fastPath) tasks[call.attempts > 0 ? "running" : "waiting"]++;
    return {
      // A task and the request that it is waiting for are one call at the provider.
      running: Math.max(tasks.running, requests.running),
      waiting: tasks.waiting + requests.waiting,
      retries: tasks.retries + requests.retries,
      throttled: tasks.throttled + requests.throttled,
      ...limitsOf(core, options.concurrency),
      ...(isPaused && { limitedBy: "paused" }),
      usage: sum(earlier?.usage, core?.usage ?? NO_USAGE),
      spent: core?.spent ?? 0,
      tasks,
      requests,
      ...(pool && { members: pool.seats.map(({ name }) => this.memberStats(name)) }),
    };
  }

  report(liveCalls: Submission[]): Report {
    const { clock, options, timesheets } = this.runtime;
    const report = reportOf(this.books(), clock.now, this.stats(), options.concurrency);
    const ms = { task: timesheets.task.totalMs, request: timesheets.request.totalMs };
    for (const call of liveCalls) ms[call.lane] += ownMs(call, clock.now);
    const busier = timesheets[ms.request > ms.task ? "request" : "task"];
    const slowdown = busier.slowdown(options.concurrency);
    return { ...report, workerMs: ms.task, requestMs: ms.request, slowdown };
  }

  private memberStats(name: string): MemberStats {
    const core = this.ask(name);
    const attempts = core?.attempts ?? { running: 0, served: 0, throttled: 0, failed: 0 };
    return {
      name: shownScope(name),
      ...attempts,
      ...limitsOf(core, this.runtime.options.concurrency),
    };
  }

  private ask(scope: string | undefined): wire.Stats | undefined {
    const { id, clock } = this.runtime;
    return id < 0 ? undefined : stats(id, clock.read(), scope);
  }

  private books(): Books {
    const { id, clock } = this.runtime;
    return id < 0 ? this.earlierBooks : booksOf(id, clock.read(), this.fastPath.passed);
  }
}

function added(one: Counts | undefined, other: Counts | undefined): Counts {
  const counts = { running: 0, waiting: 0, succeeded: 0, failed: 0, retries: 0, throttled: 0 };
  for (const name of Object.keys(counts) as (keyof Counts)[]) {
    counts[name] = (one?.[name] ?? 0) + (other?.[name] ?? 0);
  }
  return counts;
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
