// `limiter.install`: the global `fetch` under a limiter, for some origins.
//
// Clients keep the global that they found, and others wrap it, so a hook cannot always be taken
// back. Hooks therefore hold no limiter: all read one list, and do nothing once it is empty.

import { check, checkOptions, FUNCTION, type Rule } from "../api/options.ts";
import type { Fetch, InstallOptions } from "../api/types.ts";
import { attempt } from "../evidence/text.ts";
import type { Runtime } from "../runtime/ports.ts";
import { limitedFetch } from "./index.ts";
import { originOf, signalOf, urlOf } from "./prepare.ts";
import { requestBeingSent } from "./sending.ts";

const ORIGINS: Rule = [
  "an array of one or more origins",
  (value) => Array.isArray(value) && value.length > 0,
];

/** A path is refused, as dropping it would limit more than was asked for. */
const ORIGIN: Rule = [
  'an origin such as "https://api.openai.com", with no path, credentials or wildcard',
  (value) => /^https?:\/\/[^/@*]+\/$/.test(attempt(() => new URL(value as string).href) ?? ""),
];

/** The latest first, as it is the one that has an origin. */
let installs: { runtime: Runtime; origins: string[] }[] = [];

/** Each hook, with the `fetch` that it replaced. */
const hooks = new WeakMap<typeof fetch, typeof fetch>();

export function install(runtime: Runtime, options: InstallOptions): () => void {
  checkOptions(options, { origins: ORIGINS });
  check("origins", options?.origins, ORIGINS);
  const origins = Array.from(options.origins, (origin, index) => {
    check(`origins[${index}]`, origin, ORIGIN);
    return new URL(origin).origin;
  });
  check("the global fetch", globalThis.fetch, FUNCTION);
  if (!hooks.has(fetch)) globalThis.fetch = hookOver(fetch);
  const entry = { runtime, origins };
  installs.unshift(entry);
  return () => {
    installs = installs.filter((other) => other !== entry);
    const replaced = hooks.get(globalThis.fetch);
    if (replaced && installs.length === 0) globalThis.fetch = replaced;
  };
}

/** A proxy keeps what runtimes and mocks have put on the function, such as Bun's `preconnect`. */
function hookOver(replaced: typeof fetch): typeof fetch {
  const hook = new Proxy(replaced, {
    apply(_, self, args: Parameters<Fetch>) {
      const runtime = limiterFor(...args);
      // Not through the global, or whatever has wrapped this hook would act twice.
      return runtime
        ? limitedFetch(runtime, args, undefined, replaced)
        : Reflect.apply(replaced, self, args);
    },
  });
  hooks.set(hook, replaced);
  return hook;
}

/** None for a request that some limiter is already sending. */
function limiterFor(...[input, init]: Parameters<Fetch>): Runtime | undefined {
  try {
    const url = urlOf(input);
    const origin = originOf(url);
    const entry = installs.find(({ origins }) => origins.includes(origin));
    if (!entry) return undefined;
    const signal = signalOf(input, init);
    const outer = requestBeingSent(signal);
    // A wrapper may have changed it on the way, or may be asking another service for a token.
    const isSame = outer && (outer.request.origin === origin || outer.isSending(url, signal));
    return isSame ? undefined : entry.runtime;
  } catch {
    // Arguments that make no sense are for `fetch` to refuse.
    return undefined;
  }
}
