import { checkOptions, FINITE } from "./api/options.ts";
import type { Kind } from "./api/outcome.ts";
import { classifyAnswer } from "./engine/queries.ts";
import { evidenceOfError } from "./evidence/error.ts";
import { evidenceOfHead, isResponse, peekBody, unreadFailure } from "./evidence/response.ts";

export interface Classification {
  kind: Kind;
  /** The provider's hint, if it gave a usable one. For `quota`, the time until its stated reset. */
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
  const { kind, wait, reason } = classifyAnswer({ ...evidence, wallClock: now });
  return wait === undefined ? { kind, reason } : { kind, waitMs: wait, reason };
}
