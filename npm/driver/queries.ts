// Questions that the core answers at once, changing nothing.

import { binding } from "../binding.ts";
import type { Classification } from "../classify.ts";
import type { Evidence } from "../evidence.ts";
import { Outbox } from "./outbox.ts";
import { Ask, HEAD, KINDS, optional } from "./wire.ts";

/** Writes `words` after the request's code, and returns a copy of the reply. */
export function ask(request: number, ...words: number[]): Float64Array {
  const core = binding();
  core.words().set([request, ...words]);
  core.exchange();
  return core.words().slice(0, HEAD);
}

export function classifyEvidence(evidence: Evidence, now: number): Classification {
  const outbox = new Outbox();
  outbox.evidence(evidence, now);
  outbox.unload(1);
  const reply = ask(Ask.classify);
  const [kind, waitMs, reason] = [KINDS[reply[0]!]!, optional(reply[1]), binding().takeText()];
  return waitMs === undefined ? { kind, reason } : { kind, waitMs, reason };
}

export function digest(text: string): string {
  binding().pushText(text);
  ask(Ask.digest);
  return binding().takeText();
}
