import { types } from "node:util";
import { redact } from "../api/redact.ts";
import { BINARY, type Json, type JsonObject, type Tagged } from "./tags.ts";

/** Far beyond any API's answer, and well within the call stack. */
const MAX_DEPTH = 500;

/**
 * SDK results that are instances of a class, known by their properties since bundlers rename
 * classes. They are records with getters for convenience, so a copy of what each property reads as
 * serves for the original. Of other classes nothing is known, so they are refused.
 */
const SDK_RESULTS = [
  ["warnings", "response"], // ai: text, step, object and embedding results
  ["warnings", "responses"], // ai: embeddings, image, speech and transcription results
  ["ranking", "response"], // ai: rerank result
  ["mediaType", "base64", "uint8Array"], // ai: generated file
  ["sdkHttpResponse"], // @google/genai: every response
  ["headers", "responseInternal"], // @google/genai: the HTTP part of a response
];

const isEnumerable = Object.prototype.propertyIsEnumerable;

/** Spells `value` as JSON from which `decode` makes its equal, or throws naming what cannot be. */
export function encode(value: unknown): Json {
  return new Encoder().run(value);
}

/** Where an object was first written, so that it can be marked if it turns up again. */
interface Visit {
  holder: JsonObject | Json[];
  key: string | number;
  finished: boolean;
  id?: number;
}

class Encoder {
  readonly #visits = new Map<object, Visit>();
  readonly #path: (string | number)[] = [];
  #shared = 0;
  #sdkDepth = 0;

  run(value: unknown): Json {
    const root: JsonObject = {};
    this.#put(root, "value", value);
    return root.value as Json;
  }

  #put(holder: JsonObject | Json[], key: string | number, value: unknown): void {
    if (this.#path.push(key) > MAX_DEPTH) this.#refuse(`nested more than ${MAX_DEPTH} deep`);
    (holder as JsonObject)[key] =
      typeof value === "object" && value !== null
        ? this.#once(value, { holder, key, finished: false })
        : this.#primitive(value);
    this.#path.pop();
  }

  #primitive(value: unknown): Json | Tagged {
    switch (typeof value) {
      case "undefined":
        return { $: "undefined" };
      case "number":
        if (Object.is(value, -0)) return { $: "number", value: "-0" };
        return Number.isFinite(value) ? value : { $: "number", value: String(value) };
      case "bigint":
        return { $: "bigint", value: String(value) };
      case "function":
      case "symbol":
        return this.#refuse(`a ${typeof value}`);
      default:
        return value as Json;
    }
  }

  #once(value: object, visit: Visit): Json | Tagged {
    const first = this.#visits.get(value);
    if (first === undefined) {
      this.#visits.set(value, visit);
      const json = this.#object(value);
      visit.finished = true;
      return json;
    }
    if (!first.finished) this.#refuse("a circular reference");
    if (first.id === undefined) {
      const holder = first.holder as JsonObject;
      first.id = this.#shared++;
      holder[first.key] = { $: "shared", id: first.id, value: holder[first.key] as Json };
    }
    return { $: "ref", id: first.id };
  }

  #object(value: object): Json | Tagged {
    const type = typeOf(value);
    if (type === "Object") return this.#record(value, []);
    if (type === "Array" && Array.isArray(value)) return this.#array(value);
    const binary = BINARY.has(type) && bytesOf(value);
    if (binary) return { $: "bytes", type, base64: binary.toString("base64") };

    const builtIn = this.#builtIn(value, type);
    if (builtIn) {
      if (Object.keys(value).length > 0) this.#refuse(`a ${type} with properties of its own`);
      return builtIn;
    }
    if (isSdkResult(value)) {
      this.#sdkDepth++;
      const json = this.#record(value, inheritedNames(value));
      this.#sdkDepth--;
      return json;
    }
    // A tool that failed is an ordinary part of a model's answer.
    if (this.#sdkDepth > 0 && types.isNativeError(value)) {
      return { $: "Error", name: value.name, message: redact(value.message) };
    }
    return this.#refuse(`an instance of ${type}`);
  }

  #builtIn(value: object, type: string): Tagged | undefined {
    if (type === "Date" && types.isDate(value)) return { $: type, value: value.toJSON() };
    if (type === "URL" && value instanceof URL) return { $: type, value: value.href };
    if (type === "Map" && types.isMap(value)) return { $: type, value: this.#array([...value]) };
    if (type === "Set" && types.isSet(value)) return { $: type, value: this.#array([...value]) };
    if (type === "RegExp" && types.isRegExp(value)) {
      return { $: type, source: value.source, flags: value.flags };
    }
    return undefined;
  }

  #array(array: unknown[]): Json[] {
    const keys = Object.keys(array);
    if (keys.length !== array.length || (keys.at(-1) ?? "-1") !== String(array.length - 1)) {
      this.#refuse("an array with holes or named properties");
    }
    const json: Json[] = [];
    for (let index = 0; index < array.length; index++) this.#put(json, index, array[index]);
    return json;
  }

  #record(record: object, inherited: string[]): Json | Tagged {
    const value = dictionary();
    let hidden: JsonObject | undefined;
    let lost: JsonObject | undefined;
    const keys = Object.keys(record);
    for (const key of keys) this.#put(value, key, Reflect.get(record, key));

    const own = Reflect.ownKeys(record);
    const more = own.length > keys.length || inherited.length > 0;
    for (const key of more ? new Set([...own, ...inherited]) : []) {
      if (typeof key === "symbol") {
        if (isEnumerable.call(record, key)) this.#refuse(`an object with the key ${String(key)}`);
      } else if (!(key in value)) {
        // What SDKs hide on a result may be a method or a socket, which is no reason to refuse it.
        const found = readHidden(record, key);
        if ("value" in found) this.#put((hidden ??= dictionary()), key, found.value);
        else (lost ??= dictionary())[key] = found.why;
      }
    }
    const bare = Object.getPrototypeOf(record) === null;
    if (!hidden && !lost && !bare && !("$" in value)) return value;
    return {
      $: "object",
      value,
      ...(hidden && { hidden }),
      ...(lost && { lost }),
      ...(bare && { bare }),
    };
  }

  #refuse(what: string): never {
    const [root, ...steps] = this.#path.slice(0, 12);
    const path = steps.map((step) =>
      /^[a-z_$][\w$]*$/i.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`,
    );
    throw new TypeError(
      `${root}${redact(path.join(""))} is ${what}, which would not come back the same. ` +
        "Have the worker return plain data",
    );
  }
}

/** Without a prototype, so that "__proto__" is a key like any other. */
function dictionary(): JsonObject {
  return Object.create(null);
}

/** By name, not identity: a test runner's sandbox has its own `Object` and `Array`. */
function typeOf(value: object): string {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === null) return "Object";
  if (types.isUint8Array(value) && "transformToString" in value) return "AwsBlob";
  return (Object.hasOwn(prototype, "constructor") && prototype.constructor?.name) || "a class";
}

function isSdkResult(value: object): boolean {
  // A result that is still streaming has the same names, but its getters start work.
  if ("textStream" in value || types.isNativeError(value)) return false;
  return SDK_RESULTS.some((names) => names.every((name) => name in value));
}

function bytesOf(value: object): Buffer | undefined {
  if (ArrayBuffer.isView(value))
    return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return types.isArrayBuffer(value) ? Buffer.from(value) : undefined;
}

function inheritedNames(instance: object): string[] {
  const prototype = Object.getPrototypeOf(instance);
  if (prototype === null || Object.getPrototypeOf(prototype) === null) return [];
  const names = Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor");
  return [...names, ...inheritedNames(prototype)];
}

function readHidden(record: object, key: string): { value: unknown } | { why: string } {
  // The getters of @google/genai warn about each part of an answer that they leave out.
  const { warn } = console;
  console.warn = () => {};
  try {
    const value: unknown = Reflect.get(record, key);
    if (typeof value === "function") return { why: "it is a function" };
    if (isConnection(value)) return { why: "it is a live HTTP response" };
    return { value };
  } catch (error) {
    return { why: `reading it threw: ${redact(String(error))}` };
  } finally {
    console.warn = warn;
  }
}

/** Stripe hides one on every result, as `lastResponse`. */
function isConnection(value: unknown): boolean {
  return value instanceof Response || typeof Object(value).pipe === "function";
}
