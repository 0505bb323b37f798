import type { Meter } from "@opentelemetry/api";
import type { Limiter, PacelineEvent } from "paceline";

/** Reports all that `limiter` does to `meter`. It sets the limiter's `onEvent`. */
export function instrument(limiter: Limiter, meter: Meter): void {
  const attempts = meter.createCounter("paceline.attempts");
  const throttled = meter.createCounter("paceline.throttled");
  const retries = meter.createCounter("paceline.retries");
  const outcomes = meter.createCounter("paceline.outcomes");
  const pauses = meter.createHistogram("paceline.pause", { unit: "s" });
  const rate = meter.createGauge("paceline.rate", { unit: "{request}/s" });

  function onEvent(event: PacelineEvent): void {
    // Not the call's id or index: each distinct value would become a series of its own.
    const labels = { lane: event.lane, scope: event.scope };
    switch (event.type) {
      case "attempt":
        return attempts.add(1, labels);
      case "throttled":
        return throttled.add(1, labels);
      case "retry":
        return retries.add(1, { ...labels, kind: event.kind });
      case "outcome":
        return outcomes.add(1, { ...labels, kind: event.kind });
      case "pause":
        return pauses.record(event.waitMs / 1_000, labels);
      case "rate":
        if (event.requestsPerSecond !== undefined) rate.record(event.requestsPerSecond, labels);
    }
  }
  limiter.configure({ onEvent });

  meter.createObservableGauge("paceline.calls").addCallback((gauge) => {
    const { running, waiting } = limiter.stats();
    gauge.observe(running, { state: "running" });
    gauge.observe(waiting, { state: "waiting" });
  });
}
