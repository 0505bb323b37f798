// The body and the headers of a response from `fetch` cannot be changed, so it is built again.

import type { Handoff } from "../generated/wire.ts";
import { DO_NOT_RETRY } from "./clients.ts";

/** Whatever feeds a body. */
export interface BodySource {
  readonly failure: { reason: unknown } | undefined;
}

/** Read from the original, as a constructor cannot set all of them. */
const HEAD = ["url", "redirected", "type", "status", "statusText"] as const;
const READERS = ["arrayBuffer", "blob", "bytes", "formData", "json", "text"] as const;

const BEHIND = Symbol("paceline");

type Rebuilt = Response & { [BEHIND]: { original: Response; source: BodySource | undefined } };

/** Made on first use, because naming `Response` makes Node load its whole HTTP client. */
let Subclass: typeof Response | undefined;

/** A response that is `original` in all but its body. */
export function withBody(
  original: Response,
  body: ReadableStream | null,
  source?: BodySource,
): Response {
  // Test runners and servers replace the global, and `instanceof` has to hold for the new one.
  if (Subclass?.prototype.constructor !== Response) Subclass = subclass(Response);
  let copy: Response;
  try {
    // Given whole, so that Workers carry over `cf` and the encoding.
    copy = new Subclass(body, original);
  } catch {
    // A server may send what the constructor refuses: a status of 999, or a reason in Chinese.
    copy = new Subclass(body, { status: original.ok ? 200 : 500, headers: original.headers });
  }
  (copy as Rebuilt)[BEHIND] = { original, source };
  return copy;
}

/** Says that the limiter has given up on it: to SDKs, which then do not repeat it, and to paceline. */
export function markGivenUp(response: Response, { kind, isSpent }: Handoff): Response {
  const marked = response.body ? response : withBody(response, null);
  try {
    marked.headers.set(...DO_NOT_RETRY);
    // `crates/core/src/classify/mark.rs` reads this.
    marked.headers.set("x-paceline-verdict", isSpent ? `${kind}; spent` : kind);
  } catch {
    // Only a body that its own `fetch` has already locked leaves us with the immutable original.
  }
  return marked;
}

function subclass(Base: typeof Response): typeof Response {
  const Class = class Response extends Base {};
  const { prototype } = Class;
  const define = (name: string, property: PropertyDescriptor) =>
    Object.defineProperty(prototype, name, { configurable: true, ...property });
  const method = (name: string, value: (this: Rebuilt) => unknown) =>
    define(name, { value, writable: true });

  define("constructor", { value: Base });
  for (const name of HEAD) {
    define(name, {
      get(this: Partial<Rebuilt>) {
        return this[BEHIND] ? this[BEHIND].original[name] : Reflect.get(Base.prototype, name, this);
      },
    });
  }
  method("clone", function () {
    const clone = Object.setPrototypeOf(Base.prototype.clone.call(this), prototype) as Rebuilt;
    clone[BEHIND] = this[BEHIND];
    return clone;
  });
  // Chromium reports any failure of a script's stream as "Failed to fetch", even an abort.
  for (const name of READERS.filter((name) => name in Base.prototype)) {
    method(name, function () {
      const wasUsed = this.bodyUsed;
      return (Base.prototype[name] as () => Promise<unknown>).call(this).catch((error: unknown) => {
        const failure = wasUsed ? undefined : this[BEHIND].source?.failure;
        throw failure ? failure.reason : error;
      });
    });
  }
  return Class;
}
