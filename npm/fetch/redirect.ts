// A request that never connected is safe to send again, but not if that was after a redirect: the
// first server may have acted on it. An error does not say so, but may say where it was connecting.

import { attempt } from "../evidence/text.ts";

/** Deno's wording. */
const NAMED_URL = /^error sending request for url \((\S+)\):/;

/** Whether `error` names another place than `url`. Node names a port, or a host that it looked up. */
export function isFromElsewhere(error: object, url: string): boolean {
  return !!attempt(() => {
    const own = new URL(url);
    const { message, hostname = own.hostname, port } = error as Record<string, unknown>;
    const named = NAMED_URL.exec(String(message))?.[1];
    if (named) return placeOf(new URL(named)) !== placeOf(own);
    const ownPort = Number(own.port || (own.protocol === "https:" ? 443 : 80));
    return hostname !== own.hostname || (typeof port === "number" && port !== ownPort);
  });
}

const placeOf = ({ origin, pathname }: URL) => origin + pathname;
