import { binding } from "../binding.ts";
import type { Counts, Stats } from "../types.ts";
import type { Driver } from "./driver.ts";
import { ask } from "./queries.ts";
import { Ask, OBSTACLES, optional, paceOf } from "./wire.ts";

/** The core's reply has these for each lane, then the obstacle and its end, then the pace. */
const COUNTS = ["running", "waiting", "succeeded", "failed", "retries", "throttled"] as const;
const OBSTACLE = 2 * COUNTS.length;

export function statsOf(driver: Driver, scope?: string): Stats {
  const { express, unsent, earlier } = driver;
  let reply: Float64Array = new Float64Array();
  if (driver.id >= 0) {
    if (scope !== undefined) binding().pushText(scope);
    reply = ask(Ask.stats, driver.id, driver.clock.read());
  }
  const tasks = countsOf(reply, earlier?.tasks);
  const requests = countsOf(reply.subarray(COUNTS.length), earlier?.requests);

  // What the core has yet to hear of.
  tasks.waiting += unsent[0];
  requests.waiting += unsent[1];
  tasks.succeeded += express.passed;
  for (let call = express.first; call; call = call.next) {
    tasks[call.attempts > 0 ? "running" : "waiting"]++;
  }

  const obstacle = OBSTACLES[reply[OBSTACLE]!];
  const limitedFor = optional(reply[OBSTACLE + 1]);
  return {
    // A task and the request that it is waiting for are one call at the provider.
    running: Math.max(tasks.running, requests.running),
    waiting: tasks.waiting + requests.waiting,
    retries: tasks.retries + requests.retries,
    throttled: tasks.throttled + requests.throttled,
    ...paceOf(reply.subarray(OBSTACLE + 2), driver.options.concurrency),
    limitedBy: driver.paused ? "paused" : obstacle === "paused" ? undefined : obstacle,
    limitedUntil: limitedFor === undefined ? undefined : Math.ceil(Date.now() + limitedFor),
    tasks,
    requests,
  };
}

function countsOf(words: Float64Array, earlier: Counts | undefined): Counts {
  const counts = {} as Counts;
  for (const [at, name] of COUNTS.entries())
    counts[name] = (words[at] ?? 0) + (earlier?.[name] ?? 0);
  return counts;
}
