import { readUsage } from "../engine/queries.ts";
import { evidenceOfHead } from "../evidence/response.ts";
import type { Submission } from "../runtime/ports.ts";
import { asksModel, warnOfUsage } from "../runtime/till.ts";
import { countUsage } from "../runtime/usage.ts";
import { USAGE_HEADER } from "./clients.ts";

const UNSTATED =
  "an answer states no usage, so its whole output limit counts as spent; a chat stream needs stream_options.include_usage";

export interface EndedBody {
  response: Response;
  /** The first and the last of it. */
  ends: string;
  /** `"declined"`: it was an error in place of any output. */
  ending: "whole" | "cut" | "declined";
}

/** Counts the tokens that an answer says that it has used. */
export function tally(call: Submission, model: string, body: EndedBody): void {
  const { response, ends, ending } = body;
  const hasHeader = model && response.headers.has(USAGE_HEADER);
  const usage = readUsage(hasHeader ? evidenceOfHead(response).headers : "", ends);
  if (usage) countUsage(call, ending === "cut" ? "cutBody" : "body", usage, model);
  else if (ending === "whole" && asksModel(call.terms.request!)) warnOfUsage(call, UNSTATED);
}
