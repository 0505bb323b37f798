import { countOutput, readUsage } from "../engine/queries.ts";
import { evidenceOfHead } from "../evidence/response.ts";
import { attempt } from "../evidence/text.ts";
import type { BodyEnding, Form } from "../generated/wire.ts";
import { warnOfUsage } from "../runtime/account.ts";
import type { Submission } from "../runtime/ports.ts";
import { asksModel } from "../runtime/till.ts";
import { countUsage } from "../runtime/usage.ts";
import { USAGE_HEADER } from "./clients.ts";

const UNSTATED =
  "an answer states no usage, so its cost is estimated; a chat stream needs stream_options.include_usage";

/** How much of a stream is gathered for the core to count at once, and the longest line that it reads. */
const COUNT_EVERY = 32 * 1024;
const LONGEST_LINE = 4 * 1024 * 1024;

/** Measures a model's answer as it goes by, for a budget to charge if it states no usage. */
export class OutputMeter {
  documentBytes = 0;
  private tokens = 0;
  private text = "";
  private readonly decoder: InstanceType<typeof TextDecoder> | undefined;

  static of(call: Submission, form: Form, { headers }: Response): OutputMeter | undefined {
    if (!call.account || !asksModel(call.terms.request!)) return undefined;
    const isStream = /event-stream|ndjson/i.test(headers.get("content-type") ?? "");
    return isStream || form === "model" ? new OutputMeter(isStream) : undefined;
  }

  constructor(isStream: boolean) {
    this.decoder = isStream ? new TextDecoder() : undefined;
  }

  add(chunk: Uint8Array): void {
    if (!this.decoder) return void (this.documentBytes += chunk.length);
    const piece = this.decoder.decode(chunk, { stream: true });
    const linesEnd = this.text.length > LONGEST_LINE ? piece.length : piece.lastIndexOf("\n") + 1;
    if (linesEnd === 0 || this.text.length + linesEnd < COUNT_EVERY) this.text += piece;
    else {
      this.tokens += attempt(() => countOutput(this.text + piece.slice(0, linesEnd))) ?? 0;
      this.text = piece.slice(linesEnd);
    }
  }

  streamedTokens(): number {
    return this.tokens + (this.text ? countOutput(this.text) : 0);
  }
}

export interface EndedBody {
  response: Response;
  /** The first and the last of it. */
  ends: string;
  ending: BodyEnding;
  meter: OutputMeter | undefined;
}

/** Counts the tokens that an answer has used. */
export function tally(call: Submission, model: string, body: EndedBody): void {
  const { response, ends, ending, meter } = body;
  const request = call.terms.request!;
  const hasHeader = model && response.headers.has(USAGE_HEADER);
  const estimate = asksModel(request) ? request.estimate : undefined;
  const reading = readUsage({
    headers: hasHeader ? evidenceOfHead(response).headers : "",
    ends,
    ending,
    estimate,
    streamedTokens: meter?.streamedTokens() ?? 0,
    documentBytes: meter?.documentBytes ?? 0,
  });
  if (!reading.stated && !estimate) return;
  countUsage(call, ending === "cut" ? "cutBody" : "body", reading, model);
  if (!reading.stated && ending === "whole") warnOfUsage(call, UNSTATED);
}
