// Node's `fetch` ends a wait for headers, or a silence in a body, after 300 s, which would cut a
// longer `timeout` short. Passing it a dispatcher would lift that, but would also replace the user's
// own, and with it any proxy. So each of our requests is changed as undici announces it.
//
// Its announcements also show a redirect, which the error of a later hop does not.

import { Attempt, callOf } from "../runtime/attempt.ts";
import { currentAncestor } from "../runtime/lineage.ts";
import { RequestCall } from "./request.ts";
import { asksForStandingStream } from "./standing.ts";

/** Undici's timers are coarse, and the limiter's deadline should be the one that is reported. */
const MARGIN = 5_000;
const REDIRECTS = [301, 302, 303, 307, 308];

/** Zero turns one off. Where they are not set, the dispatcher's apply. */
interface Timeouts {
  headersTimeout?: number | null;
  bodyTimeout?: number | null;
}

/** An answer is announced in the async context of its socket, which may be another request's. */
const calls = new WeakMap<object, RequestCall>();

export function watchUndici(): void {
  const channels = process.getBuiltinModule?.("node:diagnostics_channel");
  channels?.subscribe("undici:request:create", (message) => {
    const ancestor = currentAncestor();
    const call = ancestor instanceof Attempt && callOf(ancestor);
    if (!(call instanceof RequestCall && call.sending)) return;
    const { request } = message as { request: Timeouts };
    calls.set(request, call);
    call.sawRedirect ??= false;
    const byDefault = asksForStandingStream(call.request) ? Infinity : call.terms.timeout;
    const { idleTimeout = byDefault } = call.terms;
    request.headersTimeout ??= 0;
    // Still needed by a body that has given up its slot, and with it the limiter's deadline.
    request.bodyTimeout ??= idleTimeout === Infinity ? 0 : idleTimeout + MARGIN;
  });
  channels?.subscribe("undici:request:headers", (message) => {
    const { request, response } = message as { request: object; response: { statusCode: number } };
    const call = calls.get(request);
    calls.delete(request);
    if (call && REDIRECTS.includes(response.statusCode)) call.sawRedirect = true;
  });
}
