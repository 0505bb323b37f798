// How a checkpoint spells what JSON cannot: as an object whose "$" names the type. These spellings
// are part of the file format. A new one needs a new format version.

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export type Tagged =
  | { $: "undefined" }
  | { $: "number" | "bigint" | "URL"; value: string }
  | { $: "Date"; value: string | null }
  | { $: "RegExp"; source: string; flags: string }
  | { $: "Map" | "Set"; value: Json[] }
  | { $: "bytes"; type: string; base64: string }
  | { $: "Error"; name: string; message: string }
  /** An object that is more than enumerable properties, or that has a "$" of its own. */
  | ({ $: "object"; value: JsonObject; bare?: true } & Partial<Record<Part, JsonObject>>)
  /** An object that appears more than once is `shared` the first time and a `ref` after. */
  | { $: "shared"; id: number; value: Json }
  | { $: "ref"; id: number };

/**
 * What an object has besides its enumerable names: other properties, the answers of methods, what is
 * under registered symbols, and why anything else was left out. They are written and read in this
 * order, so that a `ref` always follows what it refers to.
 */
export const PARTS = ["hidden", "answers", "symbols", "lost"] as const;
export type Part = (typeof PARTS)[number];

const VIEWS = [
  DataView,
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
] as const satisfies { name: string }[];

/** The raw body in an answer of the AWS SDK, such as Bedrock's to `InvokeModel`. */
class AwsBlob extends Uint8Array {
  transformToString(encoding = "utf-8"): string {
    return Buffer.from(this).toString(encoding === "base64" ? "base64" : "utf8");
  }
}

/** Each binary type, and how to make one from its bytes. */
export const BINARY = new Map<string, (bytes: ArrayBuffer) => unknown>([
  ["ArrayBuffer", (bytes) => bytes],
  ["Buffer", (bytes) => Buffer.from(bytes)],
  ["AwsBlob", (bytes) => new AwsBlob(bytes)],
  ...VIEWS.map((View: { name: string; new (bytes: ArrayBuffer): unknown }) => {
    return [View.name, (bytes: ArrayBuffer) => new View(bytes)] as const;
  }),
]);
