import { redact } from "../api/redact.ts";
import { digest } from "../engine/queries.ts";

/** `randomUUID` is missing from pages that are not served over HTTPS. */
export function randomName(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** Providers remember these, so the same names must give the same key in every release. */
export function idempotencyKeyOf(names: string[]): string {
  return digest(JSON.stringify(names));
}

const MOST_NAMES = 4096;

/** Redacting costs far more than an event does. */
const shown = new Map<string, string>();

/** A scope's name as events give it. Limits are for each API key, so that is what it may be named by. */
export function shownScope(scope: string): string {
  if (!shown.has(scope)) {
    if (shown.size === MOST_NAMES) shown.clear();
    const redacted = redact(scope);
    shown.set(scope, redacted === scope ? scope : `${redacted} ${digest(scope).slice(0, 8)}`);
  }
  return shown.get(scope)!;
}
