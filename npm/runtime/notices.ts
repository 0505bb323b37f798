// What a call does with the core's news of it.

import type { Limits } from "../api/limits.ts";
import type { Notice } from "../generated/wire.ts";
import { onBalance } from "./account.ts";
import { noteFailure, warnIfUnheard } from "./activity.ts";
import { noteMember, recordAttempt } from "./history.ts";
import { shownScope } from "./names.ts";
import type { Submission } from "./ports.ts";
import { paceOf } from "./report.ts";

/** By each limiter's options, as the core forgets a limiter that is idle. */
const toldOfIdempotence = /* @__PURE__ */ new WeakSet<Limits>();

export function heed(call: Submission, notice: Exclude<Notice, { type: "expired" }>): void {
  const { options, pool } = call.runtime;
  const lastAttempt = () => call.details().records.at(-1)!;
  switch (notice.type) {
    case "balance":
      return onBalance(call, notice.balance);
    case "routed": {
      const seat = (call.details().seat = pool?.at(notice.member));
      return seat && noteMember(call, shownScope(seat.name));
    }
    case "judged": {
      const { kind, status, wait: waitMs, isOwn } = notice;
      recordAttempt(call, kind, status, waitMs);
      if (isOwn) noteFailure(call, lastAttempt());
      if (isOwn && kind === "throttled") call.emit({ type: "throttled", status, waitMs });
      return;
    }
    case "retry":
      lastAttempt().waitMs = notice.delay;
      return call.emit({ type: "retry", kind: lastAttempt().kind, waitMs: notice.delay });
    case "paused":
      return call.emit({ type: "pause", waitMs: notice.until });
    case "down":
      return call.emit({ type: "outage", waitMs: notice.testAt });
    case "paced":
      return call.emit({ type: "rate", ...paceOf(notice.pace, options.concurrency) });
    case "overruled": {
      const allowed = `${Math.round(notice.perMinute)} ${notice.unit.replace("Tokens", " tokens")} a minute`;
      const message = `the configured rate is more than the provider's headers allow: ${allowed}`;
      return call.emit({ type: "warning", code: "OVER_PROVIDER_LIMIT", message });
    }
    case "unreadBody": {
      const message = "a large response body is not being read, and will give up its slot";
      return call.emit({ type: "warning", code: "UNREAD_BODY", message });
    }
    case "notIdempotent": {
      if (toldOfIdempotence.has(options)) return;
      toldOfIdempotence.add(options);
      const message =
        "a worker was not run again, as it had been handed part of an answer; if running it twice is safe, set idempotent: true on its batch or call, as well as on the limiter";
      call.emit({ type: "warning", code: "NOT_IDEMPOTENT", message });
      return warnIfUnheard(call.terms, message);
    }
    default:
      return notice satisfies never;
  }
}
