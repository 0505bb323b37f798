// A thrown error cannot carry `x-should-retry: false`, so the openai and anthropic SDKs repeat the
// request. They number their repeats, which lets us give each the same error without sending it.

import type { Driver } from "../driver/driver.ts";
import { digest } from "../driver/queries.ts";
import type { Prepared } from "./prepare.ts";

const RETRY_COUNT = "x-stainless-retry-count";
/** The SDKs wait at most 8 s between tries. */
const MEMORY_TIME = 30_000;
const MOST_FAILURES = 1024;

interface Failure {
  error: unknown;
  at: number;
}

const failuresByLimiter = new WeakMap<Driver, Map<string, Failure>>();

export function rememberFailure(driver: Driver, request: Prepared, error: unknown): void {
  if (!request.header(RETRY_COUNT)) return;
  const failures = failuresByLimiter.get(driver) ?? new Map<string, Failure>();
  failuresByLimiter.set(driver, failures);
  const name = nameOf(request);
  failures.delete(name);
  failures.set(name, { error, at: driver.clock.read() });
  if (failures.size > MOST_FAILURES) failures.delete(failures.keys().next().value!);
}

/** Throws the earlier error if `request` is an SDK's repeat of one that was given up on. */
export function refuseRepeat(driver: Driver, request: Prepared): void {
  if (!Number(request.header(RETRY_COUNT))) return;
  const failure = failuresByLimiter.get(driver)?.get(nameOf(request));
  if (!failure || driver.clock.read() - failure.at > MEMORY_TIME) return;
  rememberFailure(driver, request, failure.error);
  throw failure.error;
}

/** A digest, so that no prompt is kept. */
function nameOf(request: Prepared): string {
  const { method, url, body } = request.summary();
  return digest(JSON.stringify([method, url, body]));
}
