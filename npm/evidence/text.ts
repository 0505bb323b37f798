/** The most of an error body that is read. Real ones are a few kilobytes at most. */
export const MAX_BODY = 64 * 1024;

/** Longer headers are security policies and the like, never limits. */
const MAX_HEADER = 2048;
const MAX_HEADERS = 256;
/** The most values of a parsed body that are written out again. */
const MAX_VALUES = 2048;

/** A line break would start a field of the sender's choosing. */
export function oneLine(text: string): string {
  return text.replace(/[\r\n]/g, " ");
}

/** Headers as a `Headers`, a `Map`, a list of pairs or a plain object, in the core's form. */
export function headerText(headers: unknown): string {
  if (typeof headers !== "object" || headers === null) return "";
  const pairs = Symbol.iterator in headers ? headers : Object.entries(headers);
  const tidied: [string, string][] = [];
  let seen = 0;
  for (const [name, value] of pairs as Iterable<[unknown, unknown]>) {
    if (++seen > MAX_HEADERS) break;
    const text = Array.isArray(value) ? value.join(", ") : value;
    if (typeof name === "string" && (typeof text === "string" || typeof text === "number")) {
      tidied.push([oneLine(name).toLowerCase(), oneLine(String(text))]);
    }
  }
  return sortedHeaderText(tidied.sort(([a], [b]) => (a < b ? -1 : Number(a > b))));
}

/** For headers that are already as `Headers` keeps them: sorted, in lower case, each on one line. */
export function sortedHeaderText(headers: Iterable<[string, string]>): string {
  let text = "";
  let seen = 0;
  for (const [name, value] of headers) {
    if (++seen > MAX_HEADERS) break;
    // Cookies are credentials, and clients differ in how many of them they keep.
    if (name === "set-cookie" || name.length + value.length > MAX_HEADER) continue;
    text += text ? `\n${name}: ${value}` : `${name}: ${value}`;
  }
  return text;
}

/** The start of a body that a client holds as text, as bytes or as parsed JSON. */
export function bodyText(body: unknown): string {
  if (typeof body === "string") return body.slice(0, MAX_BODY);
  if (body instanceof ArrayBuffer) return bodyText(new Uint8Array(body));
  if (ArrayBuffer.isView(body)) {
    const length = Math.min(body.byteLength, MAX_BODY);
    return new TextDecoder().decode(new Uint8Array(body.buffer, body.byteOffset, length));
  }
  if (!isData(body)) return "";

  const seen = new Set<object>();
  let values = 0;
  const json = JSON.stringify(body, (_key, value: unknown) => {
    if (++values > MAX_VALUES || typeof value === "bigint") return undefined;
    if (typeof value === "string") return value.slice(0, MAX_BODY);
    if (typeof value !== "object" || value === null) return value;
    if (seen.has(value) || !isData(value)) return undefined;
    seen.add(value);
    return Array.isArray(value) ? value.slice(0, MAX_VALUES) : value;
  });
  return json.slice(0, MAX_BODY);
}

/** Whether `value` could have come from `JSON.parse`, in any realm. A stream or a socket is not. */
function isData(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Getters, proxies and iterators are the thrower's code, and may throw in their turn. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
