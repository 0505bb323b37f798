// Who has made a claim on a lock, and what this machine can tell of whether they still live.
// Each system and each runtime's permissions may refuse any of these questions, in their own way.

import { createHash, randomUUID } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { attempt } from "../evidence/text.ts";

/** Process id, start time, place, a random part and, where it is known, the thread's id. */
const CLAIM = /^(\d+)\.(\d*)\.([0-9a-f]+)\.[0-9a-f-]+?(?:--(\d+))?$/;

export interface Holder {
  pid: number;
  /** Absent where only a heartbeat can tell. */
  isAlive: boolean | undefined;
  isHere: boolean;
}

/** A name that no other claim has, and that says who made it. */
export function claimName(): string {
  const thread = attempt(() => readlinkSync("/proc/thread-self"))?.replace(/.*\//, "--") ?? "";
  return [process.pid, inspect(process.pid)?.started, place(), randomUUID() + thread].join(".");
}

export function holderOf(name: string): Holder | undefined {
  const [, id, started, where, thread] = CLAIM.exec(name) ?? [];
  if (id === undefined) return undefined;
  const [pid, isHere] = [Number(id), where === place()];
  return { pid, isHere, isAlive: isHere ? isAlive(pid, started, thread) : undefined };
}

function isAlive(pid: number, started?: string, thread?: string): boolean | undefined {
  const found = started && inspect(pid);
  if (found) {
    if (found.zombie || found.started !== started) return false;
    // A worker thread that is terminated releases nothing, and its process lives on.
    return !thread || inspect(`${pid}/task/${thread}`) !== undefined;
  }
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return false;
  }
  // The id may be a later process's by now.
  return undefined;
}

/** What Linux knows of a process. Its start time tells it from a later one with the same id. */
function inspect(
  id: number | string,
): { zombie: boolean; started: string | undefined } | undefined {
  const stat = attempt(() => readFileSync(`/proc/${id}/stat`, "latin1"));
  const fields = stat?.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields && { zombie: fields[0] === "Z", started: fields[19] };
}

/** Equal for two processes that can look each other up by id. One that cannot tell is like no other. */
function place(): string {
  const host = attempt(hostname) ?? randomUUID();
  const namespace = attempt(() => readlinkSync("/proc/self/ns/pid"));
  return createHash("sha256").update(`${host} ${namespace}`).digest("hex").slice(0, 16);
}
