import type { AttemptRecord } from "../api/outcome.ts";
import { classifyAnswer } from "../engine/queries.ts";
import { evidenceOfError } from "../evidence/error.ts";
import type { Submission } from "./ports.ts";

export type Judgement = Pick<AttemptRecord, "kind" | "status" | "waitMs">;

/** What an error would mean if it ended the call's attempt, which it does not. */
export async function judgementOf(_call: Submission, thrown: unknown): Promise<Judgement> {
  const { status, headers, body, error } = evidenceOfError(thrown);
  const found = classifyAnswer({
    status,
    headers,
    body,
    error: error || "thrown: true",
    wallClock: Date.now(),
  });
  const waitMs = found.wait;
  return { kind: found.kind, ...(status && { status }), ...(waitMs && { waitMs }) };
}
