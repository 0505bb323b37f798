import { digest } from "../engine/queries.ts";

/** `randomUUID` is missing from pages that are not served over HTTPS. */
export function randomName(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** Providers remember these, so the same names must give the same key in every release. */
export function idempotencyKeyOf(names: string[]): string {
  return digest(JSON.stringify(names));
}
