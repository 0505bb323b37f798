import { recall } from "./driver/given-up.ts";
import { classifyEvidence } from "./driver/queries.ts";
import {
  evidenceOfError,
  evidenceOfHead,
  isResponse,
  peekBody,
  unreadFailure,
} from "./evidence.ts";
import { checkOptions, FINITE } from "./options.ts";
import type { Kind } from "./types.ts";

export interface Classification {
  kind: Kind;
  /** The provider's hint, if it gave a usable one. */
  waitMs?: number;
  reason: string;
}

/**
 * Says what a `Response`, a thrown error or `{ status, headers, body }` means.
 * `now`, in milliseconds since the epoch, is what dates in it are measured from.
 */
export async function classify(
  input: unknown,
  options?: { now?: number | undefined },
): Promise<Classification> {
  checkOptions(options, { now: FINITE });
  const now = options?.now ?? Date.now();
  const evidence = isResponse(input) ? evidenceOfHead(input) : evidenceOfError(input);
  const unread = unreadFailure(evidence);
  if (unread) evidence.body = await peekBody(unread);
  const known = recall(evidence);
  const found = classifyEvidence(evidence, now);
  return known && known.kind !== found.kind
    ? { ...found, kind: known.kind, reason: "as the limiter judged it" }
    : found;
}
