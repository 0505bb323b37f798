// An item as text that is the same whenever its data is. Checkpoints and providers remember digests
// of this text, so it must be the same in every release.

import { isObject } from "../api/options.ts";
import { digest } from "../engine/queries.ts";

/** Stands for what is not data, such as a function or a client. JSON has no raw line break. */
export const OPAQUE = "\n";

/** Few enough to be the arguments of one call. */
const BYTES_AT_ONCE = 8192;

export function spell(item: unknown): string {
  try {
    return spellWithin([], item);
  } catch {
    // It has a cycle, or a getter that throws.
    return OPAQUE;
  }
}

/** As `spell`, but an instance such as an ORM's row, or an item with a cycle, shows the fields that it can. */
export function spellFields(item: unknown): string {
  const text = spell(item);
  if (text !== OPAQUE || !isObject(item)) return text;
  const fields = Object.entries(Object.getOwnPropertyDescriptors(item));
  const shown = fields.filter(([, { enumerable, value }]) => enumerable && value !== undefined);
  return `${shown.map(([name, { value }]) => `${JSON.stringify(name)}:${spell(value)}`).sort()}`;
}

function spellWithin(holders: object[], value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function" || typeof value === "symbol") return OPAQUE;
  if (!isObject(value)) return `${value}`;
  // Going on could mean following every path through a graph.
  if (holders.includes(value)) throw value;
  holders.push(value);
  const text = spellObject(value, (part) => spellWithin(holders, part));
  holders.pop();
  return text;
}

/** By shape and by name, as a test runner's sandbox has its own classes. */
function spellObject(value: object, spellPart: (part: unknown) => string): string {
  if (Array.isArray(value)) return `[${value.map(spellPart)}]`;
  const prototype = Object.getPrototypeOf(value);
  if (!prototype || !Object.getPrototypeOf(prototype)) {
    let text = "";
    for (const name of Object.keys(value).sort()) {
      const field: unknown = value[name as keyof object];
      if (field !== undefined) text += `${JSON.stringify(name)}:${spellPart(field)},`;
    }
    return `{${text}}`;
  }
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (type === "Map" || type === "Set") {
    return `${type}(${Array.from(value as Set<unknown>, spellPart).sort()})`;
  }
  if (type === "RegExp") return `${type}(${spellPart(`${value}`)})`;
  if (type === "ArrayBuffer") return spellBytes(new Uint8Array(value as ArrayBuffer));
  if (ArrayBuffer.isView(value)) {
    return spellBytes(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  }
  // As a `Date`, a `URL`, and the ids, decimals and rows of database clients do, it may say what its data is.
  return "toJSON" in value ? `JSON(${spellPart((value as Date).toJSON())})` : OPAQUE;
}

function spellBytes(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += BYTES_AT_ONCE) {
    text = digest(
      text + Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + BYTES_AT_ONCE)),
    );
  }
  return `bytes(${text})`;
}
