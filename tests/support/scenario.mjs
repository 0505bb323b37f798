import assert from "node:assert/strict";
import { test } from "node:test";
import { backend } from "paceline";
import { fakeClock } from "paceline/testing";

const YEAR = 365 * 86_400_000;

export function assertBackend() {
  assert.equal(backend(), process.env.PACELINE_BACKEND || "native");
}

/** A test on fake time, which also checks the backend and that no timer is left behind. */
export function scenario(name, body) {
  test(name, async (t) => {
    assertBackend();
    const clock = fakeClock();
    t.after(clock.restore);
    await clock.run(body(clock, t), { within: YEAR });
    await clock.advance(0);
    assert.equal(clock.pendingTimers, 0, "timers left");
  });
}

export const range = (length) => Array.from({ length }, (_, index) => index);

export const never = () => new Promise(() => {});

export function sleep(ms, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(resolve, ms);
    signal?.addEventListener("abort", () => {
      clearTimeout(timer);
      reject(signal.reason);
    });
  });
}

/** Stands for a server: `work(ms)` takes that long, and the gauge notes what was open at once. */
export function gauge() {
  const seen = { open: 0, peak: 0, starts: [], work };
  async function work(ms, signal) {
    seen.starts.push(performance.now());
    seen.peak = Math.max(seen.peak, ++seen.open);
    try {
      await sleep(ms, signal);
    } finally {
      seen.open--;
    }
  }
  return seen;
}

export function httpError(status, headers = {}, body = undefined) {
  return Object.assign(new Error(`HTTP ${status}`), { status, headers, body });
}

export const quotaError = () => httpError(429, {}, { error: { code: "insufficient_quota" } });

/** The error that `promise` rejects with. */
export function failure(promise) {
  return promise.then(
    () => assert.fail("expected a rejection"),
    (error) => error,
  );
}

/** How many outcomes there are of each error code, with "fulfilled" for the rest. */
export function tally(outcomes) {
  const counts = {};
  for (const { status, reason } of outcomes) {
    const name = status === "fulfilled" ? status : (reason?.code ?? status);
    counts[name] = (counts[name] ?? 0) + 1;
  }
  return counts;
}

/** For figures on fake time, and counts. */
export function assertWithin(value, least, most, name = "the value") {
  assert.ok(value >= least && value <= most, `${name} is ${value}, not ${least} to ${most}`);
}
