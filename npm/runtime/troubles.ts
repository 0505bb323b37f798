// Calls wait out trouble for minutes, which looks like a hang to someone who is not listening.

import { DEFAULT_LIMITS } from "../api/options.ts";
import { printable } from "../api/reason.ts";
import type { Obstacle } from "../api/stats.ts";
import { attempt } from "../evidence/text.ts";
import { shownScope } from "./names.ts";
import type { Runtime } from "./ports.ts";

const TELL_AFTER = 10_000;
/** How often to look again at a scope whose retry is in flight. */
const RECHECK = 1_000;
/** A crawl may meet a thousand dead hosts, and a limit by the minute comes round every minute. */
const MOST_LINES = 5;
const QUIET_FOR = 10 * 60_000;

const HOLDS: readonly (Obstacle | undefined)[] = [
  "throttled",
  "backoff",
  "outage",
  "pace",
  "store",
];

interface Trouble {
  since: number;
  failedAt: number;
  /** Put into words only if it is shown, as redacting is slow. */
  reason: () => string;
  isObserved: boolean;
}

/** The scopes that have failed and served nothing since. It tells the console of those that stay so. */
export class Troubles {
  /** When `check` has something to look at. */
  private due = Infinity;
  /** Oldest first. A pool's, or the store's, has no name. */
  private readonly scopes = new Map<string | undefined, Trouble>();
  private readonly told = new Map<string | undefined, number>();
  private readonly runtime: Pick<Runtime, "clock" | "options" | "stats">;

  constructor(runtime: Troubles["runtime"]) {
    this.runtime = runtime;
  }

  onFailure(scope: string | undefined, reason: () => string, isObserved: boolean): void {
    const { now } = this.runtime.clock;
    const since = this.scopes.get(scope)?.since ?? now;
    this.scopes.set(scope, { since, failedAt: now, reason, isObserved });
    this.due = Math.min(this.due, Math.max(now, since + TELL_AFTER));
  }

  onSuccess(scope: string | undefined): void {
    this.scopes.delete(scope);
  }

  /** The last failure of the scope that has been in trouble longest. */
  reason(): string | undefined {
    const [[scope, trouble] = []] = this.scopes;
    return trouble && `${scope ? `${shownScope(scope)}: ` : ""}${trouble.reason()}`;
  }

  /** For the end of a turn. Gives when the driver should next wake, if it would at `due`. */
  watch(due: number): number {
    const { now } = this.runtime.clock;
    if (now >= this.due) this.check(now);
    // With no call waiting, this is no reason to keep a timer.
    return due === Infinity ? due : Math.min(due, this.due);
  }

  private check(now: number): void {
    for (const [scope, at] of this.told) if (now - at >= QUIET_FOR) this.told.delete(scope);
    for (const [scope, trouble] of this.scopes) {
      if (now - trouble.since < TELL_AFTER) break;
      const { limitedBy, limitedUntil, waiting } = this.runtime.stats(scope);
      if (waiting > 0 && HOLDS.includes(limitedBy)) this.tell(scope, trouble, limitedUntil);
      else if (now - trouble.failedAt >= TELL_AFTER) this.scopes.delete(scope);
    }
    const [oldest] = this.scopes.values();
    const pause = oldest && this.isSilent(oldest) ? TELL_AFTER : RECHECK;
    this.due = oldest ? Math.max(oldest.since + TELL_AFTER, now + pause) : Infinity;
  }

  private isSilent({ isObserved }: Trouble): boolean {
    return isObserved || this.told.size >= MOST_LINES;
  }

  private tell(scope: string | undefined, trouble: Trouble, nextAt: number | undefined): void {
    if (this.isSilent(trouble) || this.told.has(scope)) return;
    const { clock, options } = this.runtime;
    this.told.set(scope, clock.now);
    const { maxWait = DEFAULT_LIMITS.maxWait } = options;
    const who = scope ? printable(shownScope(scope)) : options.pool && "the pool";
    const sentences = [
      `paceline: no call${who ? ` to ${who}` : ""} has succeeded`,
      `for ${seconds(clock.now - trouble.since)} (${trouble.reason()}).`,
      nextAt !== undefined && `The next try is in ${seconds(nextAt - Date.now())}.`,
      maxWait === Infinity
        ? "Calls wait with no limit (maxWait)."
        : `Calls wait for at most ${seconds(maxWait)} (maxWait).`,
    ];
    // A console that has been replaced may throw, and this runs inside the driver's turn.
    attempt(() => console.warn(sentences.filter(Boolean).join(" ")));
  }
}

function seconds(ms: number): string {
  return `${Math.max(1, Math.round(ms / 1_000))} s`;
}
