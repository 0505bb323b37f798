/** Enough to know a failure by; some errors quote a whole HTML page. */
const MAX_LENGTH = 2_000;

/** The first group of each is kept, and the rest of the match goes. */
const SECRETS = [
  /(:\/\/)[^\s/]*(?=@)/g, // a URL's user and password
  /([?&][\w.-]+=)[^\s&"']+/g, // any query parameter
  /((?:authorization|cookie)\\?["']?\s*[:=]\s*).+/gi,
  /(\b(?:bearer|basic)\s+)[\w.~+/=-]{8,}/gi,
  /((?:key|token|secret|password|passwd|credential|signature)s?(?: provided)?\\?["']?\s*[:=]\s*\\?["']?)[^\s"'\\,;&]+/gi,
  /()\b(?:[spr]k[-_]|gh[opsur]_|github_pat_|glpat-|xox.-|hf_|gsk_|AIza|A[KS]IA|ya29\.|eyJ)[\w.*-]{8,}/g,
  /()(?=[a-z]{0,31}\d)[a-z\d]{32,}/gi, // a key with no prefix to know it by
];

/** `text` cut to a sensible length, without anything that looks like a credential. */
export function redact(text: string): string {
  const start = text.slice(0, MAX_LENGTH);
  return SECRETS.reduce((rest, secret) => rest.replace(secret, "$1[redacted]"), start);
}
