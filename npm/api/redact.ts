// Takes credentials out of text that is about to be stored or shown. One is known by having been
// sent in a header, by what stands beside it, or by looking random.

/** Enough to know a failure by; some errors quote a whole HTML page. */
const MAX_LENGTH = 2_000;
const REDACTED = "[redacted]";

export const CREDENTIAL_HEADER =
  /^(?!.*idempotency).*(?:auth|key|token|secret|passw|cookie|session|credential)/;
/** Narrower than for headers, as `page_token` and `keyword` are part of the request. */
export const CREDENTIAL_PARAMETER =
  /^(?:key|sig|auth|token)$|(?:api|access|auth|subscription|private|session|security)[-_]?(?:key|token)$|secret|passw|credential|signature/i;
const IDENTITY_HEADER = /^authorization$|(?:api|subscription)-?key$|(?:access|auth|private)-token$/;
/** Anything shorter would be found in ordinary words. */
const SHORTEST_CREDENTIAL = 6;
const MOST_CREDENTIALS = 1024;

/** The most recently sent comes last. */
const sent = new Set<string>();
/** Most requests send what the one before did. */
let lastValue = "";

/** The first group of each is kept, and the rest of the match goes. */
const SECRETS = [
  /()\0+/g, // masked, for having been sent
  /(:\/\/)(?:[^\s/:]*:(?!\d+\/)\S*|[^\s/]*)(?=@)/g, // a URL's user and password
  /([?&][\w.-]+=)[^\s&"']+/g, // any query parameter
  /((?:authorization|cookie)\\?["']?\s*[:=]\s*).+/gi,
  /(\b(?:bearer|basic)\s+)[\w.~+/=-]{8,}/gi,
  /((?:key|token|secret|password|passwd|credential|signature)s?(?: provided)?\\?["']?\s*[:=]\s*\\?["']?)[^\s"'\\,;&]+/gi,
  /()\b(?:[spr]k[-_]|gh[opsur]_|github_pat_|glpat-|xox.-|hf_|gsk_|AIza|A[KS]IA|ya29\.|eyJ)[\w.*-]{8,}/g,
];

/** What words and names seldom have: a digit by a letter, a stutter in the case, no vowel. */
const ODDITY =
  /(?=\d[a-zA-Z]|[a-zA-Z]\d|[A-Z]{2}[a-z]|[a-z][A-Z][a-z]?[A-Z]|[b-df-hj-np-tv-xz]{4}|[B-DF-HJ-NP-TV-XZ]{5})/g;

/** Returns the values that say whose request it is. */
export function noteCredentials(headers: Headers): string {
  let identity = "";
  for (const [name, value] of headers) {
    if (IDENTITY_HEADER.test(name)) identity += value;
    if (value === lastValue || !CREDENTIAL_HEADER.test(name)) continue;
    lastValue = value;
    // The first word of several is a scheme, such as "Bearer", or the name of a cookie.
    for (const part of [value, ...value.split(/[\s;,="]+/).slice(1)]) note(part);
  }
  return identity;
}

/** For the URL of a member of a pool, whose key may be in its query or its path. */
export function noteCredentialsIn({ searchParams, pathname }: URL): void {
  for (const [name, value] of searchParams) {
    const isNamedAsOne = CREDENTIAL_HEADER.test(name.toLowerCase()) || /^(?:code|sig)$/.test(name);
    if (!isNamedAsOne && !looksSecret(value)) continue;
    note(value);
    note(encodeURIComponent(value));
  }
  pathname.split("/").filter(looksSecret).forEach(note);
}

function note(value: string): void {
  const credential = value.slice(0, MAX_LENGTH);
  sent.delete(credential);
  if (credential.length >= SHORTEST_CREDENTIAL) sent.add(credential);
  if (sent.size > MOST_CREDENTIALS) sent.delete(sent.values().next().value!);
}

/** Whether `value` has been sent as a credential, or has the look of one, whatever it is called. */
export function looksSecret(value: string): boolean {
  const text = value.slice(0, MAX_LENGTH);
  return (
    sent.has(text) ||
    SECRETS.some((secret) => text.search(secret) >= 0) ||
    !!text.match(/[\w+/-]{16,}/g)?.some(looksRandom)
  );
}

/** `text` cut to a sensible length, without anything that looks like a credential. */
export function redact(text: string): string {
  // Slashes part a path as well as base64, so the plain words between them are kept.
  return redactKey(text).replace(/[\w+/-]{20,}/g, (run) =>
    looksRandom(run) ? run.replace(/[^/]+/g, (part) => (isWord(part) ? part : REDACTED)) : run,
  );
}

/** The same, but what only looks random stays, since an item's key is often a UUID or a hash. */
export function redactKey(text: string): string {
  // Masked before the cut, which may fall inside one, and the longest first, as it may hold another.
  let rest = text.slice(0, 2 * MAX_LENGTH);
  const found = [...sent].filter((credential) => rest.includes(credential));
  for (const credential of found.sort((a, b) => b.length - a.length)) {
    rest = rest.replaceAll(credential, "\0".repeat(credential.length));
  }
  rest = rest.slice(0, MAX_LENGTH);
  for (const secret of SECRETS) rest = rest.replace(secret, `$1${REDACTED}`);
  return rest;
}

/** What a terminal would obey, or would let reorder a line. */
export const CONTROLS = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** For a message that names something of the user's, such as an item's key. */
export function quoted(text: string): string {
  const escaped = (it: string) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(redact(text)).replace(CONTROLS, escaped);
}

function looksRandom(run: string): boolean {
  // The names of models are full of digits, but in short pieces.
  const longPieces = `${run.match(/[a-z\d]{8,}/gi)}`;
  return (
    longPieces.split(ODDITY).length > 3 || /[\da-f-]{32}|(?=[a-z]{0,31}\d)[a-z\d]{32}/i.test(run)
  );
}

function isWord(part: string): boolean {
  return /^[a-z]{1,16}\d?$/.test(part);
}
