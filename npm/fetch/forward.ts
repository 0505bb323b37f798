// Sends a request that was made for one member of a pool to another.

import { CREDENTIAL_HEADER } from "../api/redact.ts";
import type { Pool, Seat } from "../runtime/pool.ts";

/** These name an account, or the server itself. */
const ACCOUNT_HEADER = /^host$|organization|project|account|signature/;
/** Narrower than for headers, as `page_token` and `keyword` are part of the request. */
const CREDENTIAL_PARAMETER =
  /^(?:key|sig|auth|token)$|(?:api|access|auth|subscription|private|session|security)[-_]?(?:key|token)$|secret|passw|credential|signature/i;

/** A request's URL, and the member whose own it is under. */
export interface Pooled {
  url: URL;
  seat: Seat;
}

/** The longest prefix wins. */
export function underPool(pool: Pool, text: string): Pooled | undefined {
  if (!URL.canParse(text, globalThis.location?.href)) return undefined;
  const url = new URL(text, globalThis.location?.href);
  const place = `${url.origin}${url.pathname}/`;
  let found: Seat | undefined;
  for (const seat of pool.seats) {
    const isLonger = (seat.prefix?.length ?? 0) > (found?.prefix?.length ?? 0);
    if (isLonger && place.startsWith(`${seat.prefix}/`)) found = seat;
  }
  return found && { url, seat: found };
}

/** The URL and the headers for `to`. The caller's credentials go only where the caller sent them. */
export function forward(
  { url: given, seat: from }: Pooled,
  givenHeaders: Headers | undefined,
  to: Seat,
): [url: string, headers: Headers] {
  const rest = (given.origin + given.pathname).slice(from.prefix!.length);
  const url = new URL(to.prefix + rest);
  const isElsewhere = to.prefix !== from.prefix;
  const hasOwnKey = [...(to.headers?.keys() ?? [])].some((name) => CREDENTIAL_HEADER.test(name));
  const isOtherAccount = isElsewhere || (to.id !== from.id && hasOwnKey);
  const headers = new Headers();
  for (const [name, value] of givenHeaders ?? []) {
    const isCredential = CREDENTIAL_HEADER.test(name) || ACCOUNT_HEADER.test(name);
    const isFormers = to.id !== from.id && to.headers && from.headers?.has(name);
    const isLeftOut = isFormers || (isOtherAccount && (isCredential || from.headers?.has(name)));
    if (!isLeftOut) headers.set(name, value);
  }
  for (const [name, value] of to.headers ?? []) headers.set(name, value);
  // Pair by pair, so that those which stay are spelt as they were.
  const stays = (pair: string) => {
    const [name = ""] = new URLSearchParams(pair).keys();
    const isFormers = to.id !== from.id && from.url!.searchParams.has(name);
    const isCredential = isElsewhere && CREDENTIAL_PARAMETER.test(name);
    return !isFormers && !isCredential && !to.url!.searchParams.has(name);
  };
  const pairs = [...given.search.slice(1).split("&").filter(stays), to.url!.search.slice(1)];
  url.search = pairs.filter(Boolean).join("&");
  return [url.href, headers];
}
