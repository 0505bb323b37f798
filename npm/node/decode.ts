import { BINARY, type Json, type JsonObject, type Part, type Tagged } from "./tags.ts";

/** The value that `encode` spelled as `json`, which is consumed. */
export function decode(json: unknown): unknown {
  return typeof json === "object" ? revive(json as Json, new Map()) : json;
}

type Shared = Map<number, unknown>;

function revive(json: Json, shared: Shared): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json)) return json.map((element) => revive(element, shared));
  return Object.hasOwn(json, "$") ? untag(json as Tagged, shared) : reviveEach(json, shared);
}

function reviveEach(json: JsonObject, shared: Shared): Record<string, unknown> {
  const record: Record<string, unknown> = json;
  for (const key of Object.keys(json)) record[key] = revive(json[key] as Json, shared);
  return record;
}

function untag(tagged: Tagged, shared: Shared): unknown {
  switch (tagged.$) {
    case "undefined":
      return undefined;
    case "number":
      return Number(tagged.value);
    case "bigint":
      return BigInt(tagged.value);
    case "URL":
      return new URL(tagged.value);
    case "Date":
      return tagged.value === null ? new Date(Number.NaN) : instant(tagged.value);
    case "RegExp":
      return new RegExp(tagged.source, tagged.flags);
    case "Map":
      return new Map(revive(tagged.value, shared) as [unknown, unknown][]);
    case "Set":
      return new Set(revive(tagged.value, shared) as unknown[]);
    case "bytes": {
      const make = BINARY.get(tagged.type);
      if (make) return make(new Uint8Array(Buffer.from(tagged.base64, "base64")).buffer);
      break;
    }
    case "Error":
      return Object.defineProperty(new Error(tagged.message), "name", { value: tagged.name });
    case "object":
      return rebuild(tagged, shared);
    case "shared":
      shared.set(tagged.id, revive(tagged.value, shared));
      return shared.get(tagged.id);
    case "ref":
      if (shared.has(tagged.id)) return shared.get(tagged.id);
      throw new Error("a reference leads nowhere");
  }
  throw new Error("a value is of an unknown type");
}

/** Other spellings would depend on the reader's time zone or country. */
function instant(text: string): Date {
  const date = new Date(text);
  if (/^[+-]?\d{4,6}-\d\d-\d\d[T ].*(Z|[+-]\d\d:?\d\d)$/i.test(text) && date.toJSON()) return date;
  throw new Error("a Date is not in ISO 8601 form with a time zone");
}

function rebuild(tagged: Tagged & { $: "object" }, shared: Shared): object {
  const record = reviveEach(tagged.value, shared);
  const entriesOf = (part: Part) => Object.entries(reviveEach(tagged[part] ?? {}, shared));
  const hide = (key: string, value: unknown) =>
    Object.defineProperty(record, key, { value, writable: true, configurable: true });
  for (const [key, value] of entriesOf("hidden")) hide(key, value);
  for (const [key, answer] of entriesOf("answers")) hide(key, () => answer);
  for (const [name, value] of entriesOf("symbols")) Reflect.set(record, Symbol.for(name), value);
  for (const [key, why] of entriesOf("lost")) {
    Object.defineProperty(record, key, {
      configurable: true,
      get() {
        throw new TypeError(`${key} was not kept in the checkpoint this value came from: ${why}`);
      },
    });
  }
  return tagged.bare ? Object.setPrototypeOf(record, null) : record;
}
