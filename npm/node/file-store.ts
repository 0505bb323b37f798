// A store in a folder, for the processes of one machine.
//
// The ledger is in `state-<n>.json`, and the highest number stands. An exchange writes the next
// state under a name of its own, and then links it as the next number, which only one process can
// do. Nothing is ever locked, so a process that is killed or frozen is in nobody's way.

import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { checkOptions } from "../api/options.ts";
import type { Store } from "../api/types.ts";
import { attempt } from "../evidence/text.ts";
import { Ledger, type Snapshot } from "../store/ledger.ts";
import type { Reply, Request } from "../store/protocol.ts";
import { createStore, LEASE, type StoreOptions } from "../store/store.ts";
import { absolutePath } from "./path.ts";

const VERSION = 1;
/** A state, or with a second part a draft of one. Other files in the folder are left alone. */
const NAME = /^state-(\d{1,15})\.(?:json|([0-9a-f-]{36})\.tmp)$/;
/** Each race has a winner. A process that loses this many asks again later, as after any failure. */
const MOST_TRIES = 50;
/** What a race is lost with: the name has been taken, or the file has been cleared away. */
const LOST = ["EEXIST", "ENOENT"];
/** After damage, nothing new is granted until running processes have declared their calls again. */
const CLOSED_FOR = 2000;

export type FileStoreOptions = Pick<StoreOptions, "lease">;

interface State {
  /** How far the system's clock has been set back, in all. The ledger's time never is. */
  setBack: number;
  ledger: Partial<Snapshot>;
}

/** Shares a limiter's limits with every process that uses the folder `path`, now or later. */
export function fileStore(path: string | URL, options: FileStoreOptions = {}): Store {
  checkOptions(options, { lease: LEASE });
  const folder = absolutePath(path, "folder");
  return createStore({ name: "file", lease: options?.lease }, () => ({
    refusals: [
      [/^(?:ENOTDIR|EEXIST)/, "fileStore needs a folder, and its path leads to a file"],
      [/^(?:EACCES|EROFS)/, "fileStore needs a folder that this process may read and write"],
      [/^(?:EPERM|ENOTSUP).*, link /, "fileStore needs a file system that has hard links"],
      [/has format version/, "upgrade paceline"],
    ],
    exchange: async (request) => exchange(folder, request),
  }));
}

function exchange(folder: string, request: Request): Reply {
  fs.mkdirSync(folder, { recursive: true });
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    try {
      const number = latest(filesIn(folder));
      const state = number > 0 ? read(pathOf(folder, number)) : { setBack: 0, ledger: {} };
      const now = Math.max(Date.now() + state.setBack, state.ledger.heardAt ?? 0);
      const setBack = Math.max(state.setBack, now - Date.now());
      const ledger = Ledger.from(state.ledger);
      const reply = ledger.exchange(request, now);
      if (publish(folder, number + 1, { setBack, ledger: ledger.snapshot() })) return reply;
    } catch (error) {
      if (!LOST.includes((error as NodeJS.ErrnoException).code!)) throw error;
    }
  }
  throw new Error(`other processes keep changing ${folder}`);
}

function read(path: string): State {
  const text = fs.readFileSync(path, "utf8");
  const { paceline, version, checksum, state } = Object(attempt(() => JSON.parse(text)));
  if (paceline === "store" && typeof version === "number" && version > VERSION) {
    throw new Error(`${path} has format version ${version}, and this release reads ${VERSION}`);
  }
  if (state && checksum === checksumOf(state)) return state as State;
  return { setBack: 0, ledger: { closedUntil: Date.now() + CLOSED_FOR } };
}

/** False if the state may not count. Repeating an exchange that did count does no harm. */
function publish(folder: string, number: number, state: State): boolean {
  const draft = join(folder, `state-${number}.${randomUUID()}.tmp`);
  const file = { paceline: "store", version: VERSION, checksum: checksumOf(state), state };
  try {
    fs.writeFileSync(draft, `${JSON.stringify(file)}\n`);
    fs.linkSync(draft, pathOf(folder, number));
  } finally {
    remove(draft);
  }
  const files = filesIn(folder);
  // The name may have been free only because others have since gone past it, and cleared it away.
  if (latest(files) !== number) return false;
  for (const file of files) if (file.number < number) remove(join(folder, file.name));
  return true;
}

function filesIn(folder: string) {
  return fs.readdirSync(folder).flatMap((name) => {
    const [, number, draft] = NAME.exec(name) ?? [];
    return number ? [{ name, number: Number(number), isDraft: !!draft }] : [];
  });
}

function latest(files: ReturnType<typeof filesIn>): number {
  return files.reduce((most, file) => (file.isDraft ? most : Math.max(most, file.number)), 0);
}

function pathOf(folder: string, number: number): string {
  return join(folder, `state-${number}.json`);
}

/** Another process may have removed it, or on Windows be reading it. A later exchange tries again. */
function remove(path: string): void {
  attempt(() => fs.unlinkSync(path));
}

function checksumOf(state: unknown): string {
  return createHash("sha256").update(JSON.stringify(state)).digest("hex").slice(0, 16);
}
