import { types } from "node:util";
import { redact } from "../api/redact.ts";
import { isAwsBlob, isConnection, type SdkResult, sdkResultOf } from "./sdk-results.ts";
import { BINARY, type Json, type JsonObject, PARTS, type Part, type Tagged } from "./tags.ts";

/** Far beyond any API's answer, and well within the call stack. */
const MAX_DEPTH = 500;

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

/** A property that is not among an object's enumerable names, and where it is to be written. */
interface Hidden {
  part: Part;
  value: unknown;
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
    if (type === "Object") return this.#record(value);
    if (type === "Array" && Array.isArray(value)) return this.#array(value);
    const binary = BINARY.has(type) && bytesOf(value);
    if (binary) return { $: "bytes", type, base64: binary.toString("base64") };

    const builtIn = this.#builtIn(value, type);
    if (builtIn) {
      if (Object.keys(value).length > 0) this.#refuse(`a ${type} with properties of its own`);
      return builtIn;
    }
    if (sdkResultOf(value)) {
      this.#sdkDepth++;
      const json = this.#record(value, true);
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

  #record(record: object, isInstance = false): Json | Tagged {
    const value = dictionary();
    const keys = Object.keys(record);
    for (const key of keys) this.#put(value, key, Reflect.get(record, key));

    const own = Reflect.ownKeys(record);
    const bare = Object.getPrototypeOf(record) === null;
    if (!isInstance && own.length === keys.length && !bare && !("$" in value)) return value;

    // A plain object may be one too, having come from another checkpoint.
    const sdk = sdkResultOf(record);
    const hidden: [string, Hidden][] = [];
    for (const key of new Set([...own, ...inheritedNames(record)])) {
      if (typeof key === "string") {
        // What SDKs hide on a result may be a method or a socket, which is no reason to refuse it.
        if (!(key in value)) hidden.push([key, readHidden(record, key, sdk)]);
      } else if (isEnumerable.call(record, key)) {
        // LangChain knows its messages by one. Only a registered symbol can be found again.
        const name = Symbol.keyFor(key);
        if (name === undefined) this.#refuse(`an object with the key ${String(key)}`);
        hidden.push([name, { part: "symbols", value: Reflect.get(record, key) }]);
      }
    }
    const parts: Partial<Record<Part, JsonObject>> = {};
    for (const part of PARTS) {
      for (const [key, found] of hidden) {
        if (found.part === part) this.#put((parts[part] ??= dictionary()), key, found.value);
      }
    }
    if (hidden.length === 0 && !bare && !("$" in value)) return value;
    return { $: "object", value, ...parts, ...(bare && { bare }) };
  }

  #refuse(what: string): never {
    const [root, ...steps] = this.#path.slice(0, 12);
    const path = steps.map((step) =>
      /^[a-z_$][\w$]*$/i.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`,
    );
    throw new TypeError(
      `${root}${redact(path.join(""))} is ${what}, which would not come back the same. ` +
        "Have the worker return plain data, or give fileCheckpoint the options encode and decode",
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
  if (isAwsBlob(value)) return "AwsBlob";
  return (Object.hasOwn(prototype, "constructor") && prototype.constructor?.name) || "a class";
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

function readHidden(record: object, key: string, sdk: SdkResult | undefined): Hidden {
  try {
    const value: unknown = Reflect.get(record, key, sdk?.viewFor?.(key, record) ?? record);
    if (isConnection(value)) return { part: "lost", value: "it is a live HTTP response" };
    if (typeof value !== "function") return { part: "hidden", value };
    if (sdk?.answers?.includes(key)) return { part: "answers", value: value.call(record) };
    return { part: "lost", value: "it is a function" };
  } catch (error) {
    return { part: "lost", value: `reading it threw: ${redact(String(error))}` };
  }
}
