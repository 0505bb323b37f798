// How an item is known again in a later run: by a checkpoint, and by a provider.

import { HAS_ADDED } from "../api/checkpoint.ts";
import { PacelineError } from "../api/errors.ts";
import { badValue } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import type { BatchOptions } from "../api/types.ts";
import { randomName } from "../runtime/names.ts";
import { OPAQUE, spell, spellThrough } from "./spelling.ts";

/** Just under what a `Set` can hold. */
export const MAX_KEYS = 16_000_000;

/** Starts a stamp that is of a version. The others start with a digit. */
const OF_VERSION = "v";

/** Comes before the digest of what is inside an item's instances, which release 0.1.0 left out. */
const INSIDE = ".";

export interface Identity {
  index: number;
  key: string;
  /** What its result is made from: a digest of its version if it has one, or else of its data. */
  stamp: string;
}

/**
 * Gives each item's identity, once. It throws on a key that it has given before, as two items with
 * one key would be given one result.
 */
export function identifier<Item>(
  options: BatchOptions<Item>,
  seen: Set<string>,
): (item: Item, index: number) => Identity {
  return (item, index) => {
    if (index === MAX_KEYS) {
      throw new PacelineError("TOO_MANY_ITEMS", "a checkpoint holds at most 16 million items");
    }
    const key = keyOf(options, item, index);
    if (seen.size === seen.add(key).size) {
      const message = `duplicate key ${quoted(key)} at item ${index}`;
      throw new PacelineError(
        "CHECKPOINT",
        `${message}; with a checkpoint, each item needs its own`,
      );
    }
    const version = nameOf(options, "version", item, index);
    const stamp = version === undefined ? stampOf(item) : OF_VERSION + checksum(spell(version));
    return { index, key, stamp };
  };
}

function stampOf(item: unknown): string {
  const text = spell(item);
  const through = text.includes(OPAQUE) ? spellThrough(item) : text;
  return through === text ? checksum(text) : checksum(text) + INSIDE + checksum(through);
}

/**
 * Whether a result with the stamp `found` is still the item's. Throws if only the user can say.
 * An added item goes by its key, as several workers may each have added it in their own words.
 */
export function isCurrent(
  { index, key, stamp }: Identity,
  found: string | undefined,
  isAdded = false,
): boolean {
  const stored = found?.endsWith(HAS_ADDED) ? found.slice(0, -1) : found;
  // Nothing says what version a record with no stamp was made under.
  if (stamp.startsWith(OF_VERSION) || stored?.startsWith(OF_VERSION)) return stored === stamp;
  if (stored && stored !== stamp && stored !== stamp.split(INSIDE)[0] && !isAdded) {
    throw new Error(
      `item ${index} has changed since the key ${quoted(key)} was recorded. To run it again, ` +
        "delete its record or give it a new key. To say yourself what counts as a change, set version",
    );
  }
  return true;
}

/** `called` is how an error names the item. */
export function keyOf<Item>(
  options: BatchOptions<Item>,
  item: Item,
  index: number,
  called?: string,
): string {
  return nameOf(options, "key", item, index, called)!;
}

/** What the item's idempotency key is made from, besides its job. */
export function namesOf<Item>(options: BatchOptions<Item>, item: Item, index: number): string[] {
  const names = [nameOf(options, "key", item, index) ?? `${index}`];
  if (options.job !== undefined && !options.key) {
    // Another batch of the job has the same indexes. A provider drops a call whose key it has seen,
    // so an item that cannot be told from another gets a key that nothing else has.
    const text = spell(item);
    names.push(text.includes(OPAQUE) ? randomName() : text);
  }
  // Or else the provider would answer a new version with the result of the old.
  const version = nameOf(options, "version", item, index);
  return version === undefined ? names : [...names, OF_VERSION + version];
}

function nameOf<Item>(
  options: BatchOptions<Item>,
  option: "key" | "version",
  item: Item,
  index: number,
  called?: string,
): string | undefined {
  const given = options[option];
  if (typeof given !== "function") return given;
  const name: unknown = given.call(options, item, index);
  if (typeof name === "string" || Number.isFinite(name)) return String(name);
  throw badValue(
    `the ${option} of ${called ?? `item ${index}`}`,
    "a string or a finite number",
    name,
  );
}

/**
 * 53 bits, which are plenty for what is only ever compared with one other. The core's digest would
 * cost a crossing for each item, a fifth of what a checkpoint takes on wasm.
 */
function checksum(text: string): string {
  let low = 1;
  let high = 2;
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ (high >>> 13) ^ text.charCodeAt(at), 0x9e3779b1);
    high = Math.imul(high ^ (low >>> 15), 0x85ebca6b) + low;
  }
  return `${(high >>> 11) * 2 ** 32 + (low >>> 0)}`;
}
