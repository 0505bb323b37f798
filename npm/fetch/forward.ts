// Sends a request that was made for one member of a pool to another.

import { CREDENTIAL_HEADER, CREDENTIAL_PARAMETER, looksSecret } from "../api/redact.ts";
import type { Pool, Seat } from "../runtime/pool.ts";
import { membersOf, withFields } from "./fields.ts";
import type { Destination, Prepared } from "./prepare.ts";

/** These name an account, or the server itself. */
const ACCOUNT_HEADER = /^host$|organization|project|account/;
/** Their values may look random, but they describe the request or trace it. */
const DESCRIPTIVE_HEADER =
  /^(?:content-|accept|if-|user-agent$|baggage$|x-b3-)|idempotency|trace|(?:request|correlation)-id/;
const SIGNATURE_NAME = /signature|hmac|(?:^|[-_])sign?$|^dpop$/i;
const SIGNATURE_SCHEME = /^\S*(?:hmac|signature|sharedkey|hawk|digest)|signature=/i;
/** By its name or a key's prefix. Looking random is not enough here, as ids and hashes do. */
const CREDENTIAL_FIELD =
  /"(?=(?:\w*api_?key|(?:access_?|auth_?|api_?)?token|\w*secret|password)"|\w+"\s*:\s*"(?:[spr]k[-_]|AIza|Bearer )[\w.-]{8,}")(\w+)"\s*:\s*"/i;
/** Azure serves these beside its deployments, and takes the deployment's name as the `model`. */
const BESIDE_DEPLOYMENTS = /^(?:\/v1(?=\/)|(?=\/responses\b))/;

/** A request's URL, and the member whose own it is under. */
export interface Pooled {
  url: URL;
  seat: Seat;
  /** What follows the member's part of the path. */
  rest: string;
  /** Set if it is served beside Azure's deployments: what comes between their root and `rest`. */
  beside?: string;
  /** It may go to no other member. */
  isPinned?: boolean;
}

/** The longest prefix wins. */
export function underPool(pool: Pool, text: string): Pooled | undefined {
  if (!URL.canParse(text, globalThis.location?.href)) return undefined;
  const url = new URL(text, globalThis.location?.href);
  const place = url.origin + url.pathname;
  const after = (prefix: string | undefined) =>
    prefix && `${place}/`.startsWith(`${prefix}/`) ? place.slice(prefix.length) : undefined;
  let found: Pooled | undefined;
  for (const seat of pool.addressed) {
    const path = after(seat.azure?.root);
    const beside = path && BESIDE_DEPLOYMENTS.exec(path)?.[0];
    const rest = beside === undefined ? after(seat.prefix) : path!.slice(beside.length);
    if (rest === undefined || (found && rest.length >= found.rest.length)) continue;
    found = beside === undefined ? { url, seat, rest } : { url, seat, rest, beside };
  }
  return found;
}

/** A signature covers the host, and often the headers and the body, so none of them may change. */
export function isSigned({ url, seat }: Pooled, { headers }: Prepared): boolean {
  const parameters = [...url.searchParams.keys()].filter((it) => !seat.url!.searchParams.has(it));
  const fields = [...(headers?.keys() ?? [])].filter((it) => !seat.headers?.has(it));
  return (
    SIGNATURE_SCHEME.test(headers?.get("authorization") ?? "") ||
    [...parameters, ...fields].some((name) => SIGNATURE_NAME.test(name))
  );
}

/** Whether some member could be sent it only by leaking a secret or by changing what it asks. */
export function mustStay(pool: Pool, pooled: Pooled, request: Prepared, model: string): boolean {
  const { url, seat } = pooled;
  const members = pool.seats.filter((it) => it.url);
  const foreign = members.filter((it) => it.url!.origin !== url.origin);
  // It may as well be a cursor as a key, so it can be neither dropped nor passed on.
  const hasSecretParameter = [...url.searchParams].some(
    ([name, value]) =>
      !CREDENTIAL_PARAMETER.test(name) &&
      !seat.url!.searchParams.has(name) &&
      foreign.some((it) => !it.url!.searchParams.has(name)) &&
      looksSecret(value),
  );
  const { json = "" } = request;
  const mayHaveOne = foreign.length > 0 && CREDENTIAL_FIELD.test(json);
  const secretFields = mayHaveOne ? membersOf(json).map(credentialNameOf) : [];
  return (
    hasSecretParameter ||
    secretFields.some((name) => name && foreign.some((it) => !(it.body && name in it.body))) ||
    (request.hasOpaqueBody && members.some((it) => it.body)) ||
    isForOtherDeployment(pool, pooled, model)
  );
}

function isForOtherDeployment(pool: Pool, { beside }: Pooled, model: string): boolean {
  return beside !== undefined && !pool.addressed.some((it) => it.azure?.name === model);
}

function credentialNameOf(member: string): string | undefined {
  const found = CREDENTIAL_FIELD.exec(member.trimStart());
  return found?.index === 0 ? found[1] : undefined;
}

/** The request as `to` is sent it. The caller's credentials go only where the caller sent them. */
export function forward(pooled: Pooled, request: Prepared, to: Seat): Destination {
  const { rest, beside } = pooled;
  const azure = beside === undefined ? undefined : to.azure;
  const url = new URL(azure ? azure.root + beside + rest : to.prefix + rest);
  url.search = queryFor(pooled, to);
  const headers = headersFor(pooled, request.headers, to);
  const fields = azure && !pooled.isPinned ? { model: azure.name, ...to.body } : to.body;
  if (!fields || !request.json) return { url: url.href, headers };
  headers.delete("content-length");
  const model = typeof fields.model === "string" ? fields.model : undefined;
  return { url: url.href, headers, body: withFields(request.json, fields), model };
}

function headersFor({ url, seat: from }: Pooled, given: Headers | undefined, to: Seat): Headers {
  const hasOwnKey = [...(to.headers?.keys() ?? [])].some((name) => CREDENTIAL_HEADER.test(name));
  const isOtherAccount = to.prefix !== from.prefix || (to.id !== from.id && hasOwnKey);
  const isForeign = to.url!.origin !== url.origin;
  const headers = new Headers();
  for (const [name, value] of given ?? []) {
    const isCredential = CREDENTIAL_HEADER.test(name) || ACCOUNT_HEADER.test(name);
    const isFormers = to.id !== from.id && to.headers && from.headers?.has(name);
    const isLeftOut =
      isFormers ||
      (isOtherAccount && (isCredential || from.headers?.has(name))) ||
      (isForeign && !DESCRIPTIVE_HEADER.test(name) && looksSecret(value));
    if (!isLeftOut) headers.set(name, value);
  }
  for (const [name, value] of to.headers ?? []) headers.set(name, value);
  return headers;
}

/** Pair by pair, so that those which stay are spelt as they were. */
function queryFor({ url, seat: from }: Pooled, to: Seat): string {
  const stays = (pair: string) => {
    const [name = ""] = new URLSearchParams(pair).keys();
    const isFormers = to.id !== from.id && from.url!.searchParams.has(name);
    const isCredential = to.prefix !== from.prefix && CREDENTIAL_PARAMETER.test(name);
    return !isFormers && !isCredential && !to.url!.searchParams.has(name);
  };
  const pairs = [...url.search.slice(1).split("&").filter(stays), to.url!.search.slice(1)];
  return pairs.filter(Boolean).join("&");
}
