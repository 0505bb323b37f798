// An item as text that is the same whenever its data is. Checkpoints and providers remember digests
// of this text, so it must be the same in every release.

import { isObject } from "../api/options.ts";
import { digest } from "../engine/queries.ts";
import { attempt } from "../evidence/text.ts";

/** Stands for what is not data, such as a function or a client. JSON has no raw line break. */
export const OPAQUE = "\n";

/** Few enough to be the arguments of one call. */
const BYTES_AT_ONCE = 8192;

/** Instances this deep keep the fields that can be spelt, though another leads round a cycle. */
const FORGIVING_DEPTH = 2;
/** In the source of a getter: a private field, or what compilers make of one. */
const READS_PRIVATE = /\.#|private/i;

type SpellPart = (part: unknown) => string;
type SpellOther = (value: object, holders: object[]) => string;

export function spell(item: unknown): string {
  return attempt(() => spellWithin([], item, () => OPAQUE)) ?? OPAQUE;
}

/** As `spell`, but it looks inside instances, and at the fields of an item that has a cycle. */
export function spellThrough(item: unknown): string {
  const whole = attempt(() => spellWithin([], item, spellInstance));
  return whole ?? attempt(() => spellInstance(item as object, [item as object])) ?? OPAQUE;
}

/** Throws at a cycle, or a getter that does. `holders` is changed, and is left so by a throw. */
function spellWithin(holders: object[], value: unknown, spellOther: SpellOther): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function" || typeof value === "symbol") return OPAQUE;
  if (!isObject(value)) return `${value}`;
  // Going on could mean following every path through a graph.
  if (holders.includes(value)) throw value;
  holders.push(value);
  const text =
    spellData(value, (part) => spellWithin(holders, part, spellOther)) ??
    spellOther(value, holders);
  holders.pop();
  return text;
}

/** By shape and by name, as a test runner's sandbox has its own classes. */
function spellData(value: object, spellPart: SpellPart): string | undefined {
  if (Array.isArray(value)) return `[${value.map(spellPart)}]`;
  if (isPlain(value)) return spellFields(value, Object.keys(value), spellPart);
  const type = typeOf(value);
  if (type === "Map" || type === "Set") {
    return `${type}(${Array.from(value as Set<unknown>, spellPart).sort()})`;
  }
  if (type === "RegExp") return `${type}(${spellPart(`${value}`)})`;
  if (type === "ArrayBuffer") return spellBytes(new Uint8Array(value as ArrayBuffer));
  if (ArrayBuffer.isView(value)) {
    return spellBytes(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  }
  // As a `Date`, a `URL`, and the ids, decimals and rows of database clients do, it may say what its data is.
  return "toJSON" in value ? `JSON(${spellPart((value as Date).toJSON())})` : undefined;
}

/** `holders` ends with `value`. */
function spellInstance(value: object, holders: object[]): string {
  if (["Headers", "URLSearchParams"].includes(typeOf(value))) return spell([...(value as Headers)]);
  if (holders.length > 1 && isTool(value)) return OPAQUE;
  const isForgiving =
    holders.filter((it) => !isPlain(it) && !Array.isArray(it)).length <= FORGIVING_DEPTH;
  const getters = privateGetters(value).filter((name) =>
    attempt(() => [value[name as keyof object]]),
  );
  return spellFields(value, [...Object.keys(value), ...getters], (part) =>
    isForgiving
      ? (attempt(() => spellWithin([...holders], part, spellInstance)) ?? OPAQUE)
      : spellWithin(holders, part, spellInstance),
  );
}

function spellFields(value: object, names: string[], spellPart: SpellPart): string {
  let text = "";
  for (const name of names.sort()) {
    const field: unknown = value[name as keyof object];
    if (field !== undefined) text += `${JSON.stringify(name)}:${spellPart(field)},`;
  }
  return `{${text}}`;
}

/** A client, a pool or a stream, whose state differs from run to run. */
function isTool(value: object): boolean {
  const { on, addEventListener } = value as Record<string, unknown>;
  return [on, addEventListener, ...Object.values(value)].some((it) => typeof it === "function");
}

/** Other getters show nothing that the fields do not, and may read a clock or load a relation. */
function privateGetters(value: object): string[] {
  if (isPlain(value)) return [];
  const prototype = Object.getPrototypeOf(value);
  const own = Object.entries(Object.getOwnPropertyDescriptors(prototype))
    .filter(([, { get }]) => get && READS_PRIVATE.test(`${get}`))
    .map(([name]) => name);
  return [...own, ...privateGetters(prototype)];
}

function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return !prototype || !Object.getPrototypeOf(prototype);
}

function typeOf(value: object): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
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
