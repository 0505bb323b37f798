import type { Meter } from "@opentelemetry/api";
import type { Limiter } from "paceline";

/** Reports latency, queue wait, failures and the pace to `meter`. It sets the limiter's `onEvent`. */
export function instrument(limiter: Limiter, meter: Meter): void {
  const latency = meter.createHistogram("paceline.latency", { unit: "ms" });
  const queued = meter.createHistogram("paceline.queued", { unit: "ms" });
  const pace = meter.createGauge("paceline.pace", { unit: "{request}/s" });
  limiter.configure({
    onEvent(event) {
      // Not `key` or `callId`: each distinct value would become a series of its own.
      const labels = { lane: event.lane, scope: event.scope };
      if (event.type === "rate") pace.record(event.requestsPerSecond ?? 0, labels);
      if (event.type !== "outcome") return;
      // The failures are the count of each kind but "ok".
      latency.record(event.durationMs, { ...labels, kind: event.kind });
      queued.record(event.queuedMs, labels);
    },
  });
}
