// A request that never connected is safe to send again, but not if that was after a redirect: the
// first server may have acted on it. An error does not say so, but may say where it was connecting.

import { attempt } from "../evidence/text.ts";

/**
 * Deno's wording. It resends by itself when a pooled socket fails, even if the server had read the
 * request, so the connection that it could not make may have been for a second try.
 */
const DENO_FAILURE = /^error sending request/;

/** Where the runtime announces each hop: whether the one that failed with an error was a later one. */
export const failedHops = /* @__PURE__ */ new WeakMap<object, boolean>();

/** Whether a request to `url` may have reached a server before it failed with `errors`. */
export function mayHaveArrived(errors: readonly object[], url: string): boolean {
  const announced = errors.find((error) => failedHops.has(error));
  return announced ? failedHops.get(announced)! : errors.some((it) => isFromElsewhere(it, url));
}

/** Node names a port, or a host that it looked up. */
function isFromElsewhere(error: object, url: string): boolean {
  return !!attempt(() => {
    if (DENO_FAILURE.test((error as Error).message)) return true;
    const own = new URL(url);
    const { hostname = own.hostname, port } = error as Record<string, unknown>;
    const ownPort = Number(own.port || (own.protocol === "https:" ? 443 : 80));
    return hostname !== own.hostname || (typeof port === "number" && port !== ownPort);
  });
}
