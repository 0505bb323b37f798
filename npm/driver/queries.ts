// Questions that the core answers at once, changing nothing.

import { binding } from "../binding.ts";
import type { Classification } from "../classify.ts";
import type { Evidence } from "../evidence.ts";
import type { Counts, Stats } from "../types.ts";
import type { Driver } from "./driver.ts";
import { Outbox } from "./outbox.ts";
import { Ask, HEAD, KINDS, OBSTACLES, optional, paceOf } from "./wire.ts";

/** Writes `words` after the request's code, and returns a copy of the reply. */
export function ask(request: number, ...words: number[]): Float64Array {
  const core = binding();
  core.words().set([request, ...words]);
  core.exchange();
  return core.words().slice(0, HEAD);
}

export function classifyEvidence(evidence: Evidence, now: number): Classification {
  const outbox = new Outbox();
  outbox.evidence(evidence, now);
  outbox.unload(1);
  const reply = ask(Ask.classify);
  const [kind, waitMs, reason] = [KINDS[reply[0]!]!, optional(reply[1]), binding().takeText()];
  return waitMs === undefined ? { kind, reason } : { kind, waitMs, reason };
}

export function digest(text: string): string {
  binding().pushText(text);
  ask(Ask.digest);
  return binding().takeText();
}

export function statsOf(driver: Driver, scope?: string): Stats {
  const { concurrency } = driver.options;
  let reply: Float64Array = new Float64Array(HEAD).fill(NaN, 12);
  if (driver.id >= 0) {
    if (scope !== undefined) binding().pushText(scope);
    reply = ask(Ask.stats, driver.id, driver.clock.read());
  }
  const [tasks, requests] = driver.unsent.map((unsent, lane): Counts => {
    const [running = 0, waiting = 0, succeeded = 0, failed = 0, retries = 0, throttled = 0] =
      reply.subarray(6 * lane);
    return { running, waiting: waiting + unsent, succeeded, failed, retries, throttled };
  }) as [Counts, Counts];
  const { express } = driver;
  tasks.succeeded += express.passed;
  for (let call = express.first; call; call = call.next)
    tasks[call.attempts ? "running" : "waiting"]++;
  const limitedBy = OBSTACLES[reply[12]!];
  const limitedFor = optional(reply[13]);
  return {
    // A task and the request that it is waiting for are one call at the provider.
    running: Math.max(tasks.running, requests.running),
    waiting: tasks.waiting + requests.waiting,
    retries: tasks.retries + requests.retries,
    throttled: tasks.throttled + requests.throttled,
    ...paceOf(reply.subarray(14), concurrency),
    limitedBy: driver.paused ? "paused" : limitedBy === "paused" ? undefined : limitedBy,
    limitedUntil: limitedFor === undefined ? undefined : Math.ceil(Date.now() + limitedFor),
    tasks,
    requests,
  };
}
