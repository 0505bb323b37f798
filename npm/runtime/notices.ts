import type { EventDetail } from "../api/events.ts";
import type { Limits } from "../api/limits.ts";
import type { AttemptRecord } from "../api/outcome.ts";
import type { Notice } from "../generated/wire.ts";
import { paceOf } from "./stats.ts";

/** By each limiter's options, as the core forgets a limiter that is idle. */
const toldOfIdempotence = /* @__PURE__ */ new WeakSet<Limits>();

/** What listeners are told of a notice from the core, if anything. */
export function eventOf(
  notice: Notice,
  lastAttempt: AttemptRecord | undefined,
  limits: Limits,
): EventDetail | undefined {
  switch (notice.type) {
    case "judged":
      if (notice.kind !== "throttled" || !notice.isOwn) return undefined;
      return { type: "throttled", status: notice.status, waitMs: notice.wait };
    case "retry":
      return { type: "retry", kind: lastAttempt!.kind, waitMs: notice.delay };
    case "paused":
      return { type: "pause", waitMs: notice.until };
    case "down":
      return { type: "outage", waitMs: notice.testAt };
    case "paced":
      return { type: "rate", ...paceOf(notice.pace, limits.concurrency) };
    case "overruled": {
      const allowed = `${Math.round(notice.perMinute)} ${notice.unit.replace("Tokens", " tokens")} a minute`;
      const message = `the configured rate is more than the provider's headers allow: ${allowed}`;
      return { type: "warning", code: "OVER_PROVIDER_LIMIT", message };
    }
    case "unreadBody": {
      const message = "a large response body is not being read, and will give up its slot";
      return { type: "warning", code: "UNREAD_BODY", message };
    }
    case "notIdempotent": {
      if (toldOfIdempotence.has(limits)) return undefined;
      toldOfIdempotence.add(limits);
      const message =
        "a worker was not run again, as it had been handed part of an answer; if running it twice is safe, set idempotent: true on its batch or call, as well as on the limiter";
      return { type: "warning", code: "NOT_IDEMPOTENT", message };
    }
    case "balance":
    case "expired":
    case "routed":
      return undefined;
  }
}
