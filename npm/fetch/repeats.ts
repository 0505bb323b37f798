// A thrown error cannot carry a header that tells an SDK not to repeat the request. But SDKs number
// their tries, which lets us give each repeat the same error without sending it.
//
// Failures are kept by the attempt that made the request. Outside any, there is no ancestry to go
// by: a repeat then has to be the very next try of the same request, with the same credentials.

import { digest } from "../engine/queries.ts";
import type { Clock } from "../runtime/clock.ts";
import { LONGEST_SDK_WAIT, TRY_NUMBER } from "./clients.ts";
import type { Prepared } from "./prepare.ts";

/** With room for a process that is busy. */
const MEMORY_TIME = 4 * LONGEST_SDK_WAIT;
const MOST_FAILURES = 1024;

interface Failure {
  error: unknown;
  at: number;
}

const failuresByOwner = new WeakMap<object, Map<string, Failure[]>>();

/** `owner` is the attempt that the request was made in, or else its limiter. */
export function expectRepeat(owner: object, request: Prepared, error: unknown, clock: Clock): void {
  const number = request.header(TRY_NUMBER);
  if (!number) return;
  const failures = failuresByOwner.get(owner) ?? new Map<string, Failure[]>();
  failuresByOwner.set(owner, failures);
  const [name, at] = [nameOf(request, Number(number) + 1), clock.read()];
  const alike = failures.get(name)?.slice(1 - MOST_FAILURES) ?? [];
  failures.delete(name);
  failures.set(name, [...alike, { error, at }]);
  if (failures.size > MOST_FAILURES) failures.delete(failures.keys().next().value!);
}

/** Throws the earlier error if `request` is an SDK's repeat of one that was given up on. */
export function refuseRepeat(owner: object, request: Prepared, clock: Clock): void {
  const number = Number(request.header(TRY_NUMBER));
  const failure = number && failuresByOwner.get(owner)?.get(nameOf(request, number))?.pop();
  if (!failure || clock.read() - failure.at > MEMORY_TIME) return;
  expectRepeat(owner, request, failure.error, clock);
  throw failure.error;
}

/** A digest, so that no prompt or key is kept. */
function nameOf(request: Prepared, tryNumber: number): string {
  const { method, url, headers, body } = request.summary();
  headers.set(TRY_NUMBER, `${tryNumber}`);
  return digest(JSON.stringify([method, url, [...headers], body]));
}
