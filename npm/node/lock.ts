// Node has no flock, so a lock is a folder of claims. Each contender adds its own and then looks
// at the others: of two that race, at least one sees the other. A claim's name is unique, so
// removing a dead one can never remove a live one.

import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { clearInterval, setInterval } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";

/** How often a holder touches its claim, for contenders that cannot see its process. */
const HEARTBEAT = 1_000;
/** Long enough to outlast a busy event loop, short enough for a restarted container to wait. */
const SILENCE = 15_000;
/** Contenders that arrive together all step back, so each tries a few times. */
const TRIES = 4;
const CLAIM = /^(\d+)\.(\d*)\.([0-9a-f]+)\.[0-9a-f-]+$/;

export interface Lock {
  /** False once another machine took this process for dead. */
  isHeld(): boolean;
  release(): void;
}

/** Locks `file` until it is released or this process ends, in whatever way. */
export async function lock(file: string): Promise<Lock> {
  const folder = `${file}.lock`;
  const name = [process.pid, inspect(process.pid)?.started, place(), randomUUID()].join(".");
  for (let tries = 1; ; tries++) {
    const mine = claim(folder, name);
    let holder: string | undefined;
    try {
      holder = await findHolder(folder, name);
    } catch (error) {
      mine.release();
      throw error;
    }
    if (holder === undefined) return mine;
    mine.release();
    if (tries === TRIES) {
      throw new Error(`${file} is in use by ${holder}. If that is not so, delete ${folder}`);
    }
    await sleep(Math.random() * 50);
  }
}

function claim(folder: string, name: string): Lock {
  const path = join(folder, name);
  for (let tries = 1; !fs.existsSync(path); tries++) {
    // The folder goes whenever its last claim does, which may be between these two lines.
    tolerate(["EEXIST"], () => fs.mkdirSync(folder));
    tolerate(tries < TRIES ? ["ENOENT"] : [], () => fs.writeFileSync(path, ""));
  }

  let held = true;
  let touched = performance.now();
  const touch = () => {
    touched = performance.now();
    try {
      fs.utimesSync(path, new Date(), new Date());
    } catch (error) {
      if (codeOf(error) === "ENOENT") held = false;
    }
  };
  const heartbeat = setInterval(touch, HEARTBEAT).unref();
  return {
    isHeld() {
      // After a freeze, or in a batch that never yields to timers, the heartbeat is late.
      if (performance.now() - touched > HEARTBEAT) touch();
      return held;
    },
    release() {
      clearInterval(heartbeat);
      fs.rmSync(path, { force: true });
      tolerate(["ENOTEMPTY", "EEXIST", "ENOENT"], () => fs.rmdirSync(folder));
    },
  };
}

/** Describes a live holder other than `mine`, clearing away dead ones. */
async function findHolder(folder: string, mine: string): Promise<string | undefined> {
  for (const name of fs.readdirSync(folder)) {
    const [, pid, started, where] = CLAIM.exec(name) ?? [];
    if (pid === undefined || name === mine) continue;
    const path = join(folder, name);
    if (where !== place()) {
      if (await beats(path)) return `process ${pid} of another machine or container`;
    } else if (isRunning(Number(pid), started)) {
      return Number(pid) === process.pid ? "another batch in this process" : `process ${pid}`;
    }
    fs.rmSync(path, { force: true });
  }
  return undefined;
}

/** Watches for a change instead of reading the time, since two machines' clocks may differ. */
async function beats(path: string): Promise<boolean> {
  const touched = () => fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs;
  const first = touched();
  for (let waited = 0; waited < SILENCE; waited += HEARTBEAT / 4) {
    await sleep(HEARTBEAT / 4);
    const latest = touched();
    if (latest === undefined) return false;
    if (latest !== first) return true;
  }
  return false;
}

function isRunning(pid: number, started: string | undefined): boolean {
  const found = inspect(pid);
  if (found) return !found.zombie && found.started === started;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** What Linux knows of a process. Its start time tells it from a later one with the same id. */
function inspect(pid: number): { zombie: boolean; started: string | undefined } | undefined {
  const stat = fromProc(() => fs.readFileSync(`/proc/${pid}/stat`, "latin1"));
  const fields = stat?.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields && { zombie: fields[0] === "Z", started: fields[19] };
}

/** Equal for two processes that can look each other up by id. */
function place(): string {
  const namespace = fromProc(() => fs.readlinkSync("/proc/self/ns/pid"));
  return createHash("sha256").update(`${hostname()} ${namespace}`).digest("hex").slice(0, 16);
}

function fromProc(read: () => string): string | undefined {
  return tolerate(["ENOENT", "ESRCH", "EACCES", "EPERM"], read);
}

function tolerate<T>(codes: string[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (codes.includes(codeOf(error))) return undefined;
    throw error;
  }
}

function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? "";
}
