import { ignore } from "../api/events.ts";
import { badValue, isObject } from "../api/options.ts";
import type { Store } from "../api/types.ts";
import { createStore, type StoreOptions } from "../store/store.ts";

export { PacelineStore } from "./object.ts";
export type { StoreOptions };

/** What is used of a `DurableObjectNamespace`. */
export interface Namespace<Id = unknown> {
  idFromName(name: string): Id;
  get(id: Id): { fetch(url: string, init: { method: string; body: string }): Promise<Answer> };
}

interface Answer {
  readonly ok: boolean;
  text(): Promise<string>;
}

/** Shares a limiter's limits through the `PacelineStore` objects that `namespace` is bound to. */
export function durableObjectStore<Id>(namespace: Namespace<Id>, options: StoreOptions): Store {
  if (!isObject(namespace) || typeof namespace.idFromName !== "function") {
    throw badValue("namespace", "a Durable Object binding", namespace);
  }
  let runtime: typeof import("cloudflare:workers") | undefined;
  return createStore(options, (name) => ({
    refusals: [
      [
        /Too many (?:subrequests|API requests)/i,
        "split the batch between invocations, or raise the Worker's limits.subrequests",
      ],
    ],
    async exchange(request) {
      // A stub belongs to the request that made it, so none is kept.
      const stub = namespace.get(namespace.idFromName(name));
      const body = JSON.stringify(request);
      const answer = await stub.fetch("https://paceline/", { method: "POST", body });
      const text = await answer.text();
      if (!answer.ok) throw new Error(text);
      return JSON.parse(text);
    },
    // Capacity is handed back as the last call ends, which is just when its request does.
    stayFor(work) {
      if (runtime) return runtime.waitUntil(work);
      // Not a static import, so that tests of a Worker can load this module on Node.
      import("cloudflare:workers").then((api) => (runtime = api).waitUntil(work)).catch(ignore);
    },
  }));
}
