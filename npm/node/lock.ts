// Node has no flock, so a lock is a folder of claims. Each contender adds its own and then looks
// at the others: of two that race, at least one sees the other. A claim's name is unique, so
// removing a dead one can never remove a live one.

import * as fs from "node:fs";
import { join } from "node:path";
import { clearInterval, setInterval } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";
import { claimName, holderOf } from "./holder.ts";

/** How often a holder touches its claim, for contenders that cannot see its process. */
const HEARTBEAT = 1_000;
/** Long enough to outlast a busy event loop, short enough for a restarted container to wait. */
const SILENCE = 15_000;
/** Contenders that arrive together all step back, so each tries a few times. */
const TRIES = 4;
/** What Windows says of a file that a virus scanner has open, or that is being deleted. */
const BUSY = ["EBUSY", "EPERM"];

/** Whether each of this thread's claims stands. One that is released is here only if it stuck. */
const ours = new Map<string, boolean>();

export interface Lock {
  /** False once another machine took this process for dead. */
  isHeld(): boolean;
  release(): void;
}

/** Locks `file` until it is released or this thread ends, in whatever way. */
export async function lock(file: string): Promise<Lock> {
  const folder = `${file}.lock`;
  const name = claimName();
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
    tolerate(tries < TRIES ? ["ENOENT", ...BUSY] : [], () => {
      tolerate(["EEXIST"], () => fs.mkdirSync(folder));
      fs.writeFileSync(path, "");
    });
  }
  ours.set(name, true);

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
      if (remove(path)) ours.delete(name);
      else ours.set(name, false);
      tolerate(["ENOTEMPTY", "EEXIST", "ENOENT", ...BUSY], () => fs.rmdirSync(folder));
    },
  };
}

/** Describes a live holder other than `mine`, clearing away dead ones. */
async function findHolder(folder: string, mine: string): Promise<string | undefined> {
  for (const name of fs.readdirSync(folder)) {
    if (name === mine) continue;
    if (ours.get(name)) return "another batch in this process";
    const holder = holderOf(name);
    if (!holder) continue;
    const path = join(folder, name);
    if (!ours.has(name) && (holder.isAlive ?? (await beats(path)))) {
      return `process ${holder.pid}${holder.isHere ? "" : ", perhaps of another machine or container"}`;
    }
    remove(path);
  }
  return undefined;
}

/** A claim that sticks does no harm: others judge it like any that was never released. */
function remove(claim: string): boolean {
  tolerate(BUSY, () => fs.rmSync(claim, { force: true, recursive: true, maxRetries: 3 }));
  return !fs.existsSync(claim);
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
