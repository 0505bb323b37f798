import type { EventDetail } from "../api/events.ts";
import type { Limits } from "../api/limits.ts";
import type { AttemptRecord } from "../api/outcome.ts";
import type { Notice } from "../generated/wire.ts";
import { paceOf } from "./stats.ts";

/** What listeners are told of a notice from the core, if anything. */
export function eventOf(
  notice: Notice,
  lastAttempt: AttemptRecord | undefined,
  { concurrency }: Limits,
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
      return { type: "rate", ...paceOf(notice.pace, concurrency) };
    case "overruled": {
      const allowed = `${Math.round(notice.perMinute)} ${notice.unit.replace("Tokens", " tokens")} a minute`;
      const message = `the configured rate is more than the provider's headers allow: ${allowed}`;
      return { type: "warning", code: "OVER_PROVIDER_LIMIT", message };
    }
    case "unreadBody": {
      const message = "a large response body is not being read, and will give up its slot";
      return { type: "warning", code: "UNREAD_BODY", message };
    }
    case "expired":
    case "routed":
      return undefined;
  }
}
