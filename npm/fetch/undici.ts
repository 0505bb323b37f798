// Node's `fetch` ends a wait for headers, or a silence in a body, after 300 s, which would cut a
// longer `timeout` short. Passing it a dispatcher would lift that, but would also replace the user's
// own, and with it any proxy. So each of our requests is changed as undici announces it.
//
// Its announcements also show a redirect, which the error of a later hop does not. A request that has
// waited in a pool's queue is announced in another's async context, so hops are matched by address.

import { attempt } from "../evidence/text.ts";
import { callAt } from "../runtime/attempt.ts";
import { currentAncestor } from "../runtime/lineage.ts";
import { failedHops } from "./redirect.ts";
import { RequestCall } from "./request.ts";
import { asksForStandingStream } from "./standing.ts";

/** Undici's timers are coarse, and the limiter's deadline should be the one that is reported. */
const MARGIN = 5_000;
/** Far more than can be on their way at once. */
const MOST_TARGETS = 4096;
const REDIRECTS = [301, 302, 303, 307, 308];

/** Zero turns one off. Where they are not set, the dispatcher's apply. */
interface Timeouts {
  headersTimeout?: number | null;
  bodyTimeout?: number | null;
}

interface Hop {
  method: string;
  origin: unknown;
  path: string;
}

/** The headers are names and values in turn. */
interface Head {
  statusCode: number;
  headers: unknown[] | Record<string, unknown>;
}

/** Where redirects have lately led, the latest last. */
const targets = new Set<string>();

export function watchUndici(): void {
  const channels = process.getBuiltinModule?.("node:diagnostics_channel");
  channels?.subscribe("undici:request:create", (message) => {
    const call = callAt(currentAncestor());
    if (!(call instanceof RequestCall && call.sending)) return;
    const { request } = message as { request: Timeouts };
    const byDefault = asksForStandingStream(call.request) ? Infinity : call.terms.timeout;
    const { idleTimeout = byDefault } = call.terms;
    request.headersTimeout ??= 0;
    // Still needed by a body that has given up its slot, and with it the limiter's deadline.
    request.bodyTimeout ??= idleTimeout === Infinity ? 0 : idleTimeout + MARGIN;
  });
  channels?.subscribe("undici:request:headers", (message) => {
    const { request, response } = message as { request: Hop; response: Head };
    if (REDIRECTS.includes(response.statusCode)) attempt(() => noteRedirect(request, response));
  });
  channels?.subscribe("undici:request:error", (message) => {
    const { request, error } = message as { request: Hop; error: object };
    // One failure to connect may end several requests.
    attempt(() => {
      const isLater = targets.has(placeOf(request.method, urlOf(request)));
      failedHops.set(error, isLater || !!failedHops.get(error));
    });
  });
}

function noteRedirect(from: Hop, { statusCode, headers }: Head): void {
  const list = Array.isArray(headers) ? headers.map(String) : Object.entries(headers).flat();
  const at = list.findIndex((name, index) => index % 2 === 0 && /^location$/i.test(`${name}`));
  const becomesGet = statusCode === 303 || (statusCode < 303 && from.method === "POST");
  const target = placeOf(becomesGet ? "GET" : from.method, new URL(`${list[at + 1]}`, urlOf(from)));
  targets.delete(target);
  targets.add(target);
  if (targets.size > MOST_TARGETS) targets.delete(targets.values().next().value!);
}

const urlOf = ({ origin, path }: Hop) => new URL(path, `${origin}`);
const placeOf = (method: string, { origin, pathname }: URL) => `${method} ${origin}${pathname}`;
