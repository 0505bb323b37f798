import type { DeadLetter, RecordedError } from "../api/checkpoint.ts";
import { isObject } from "../api/options.ts";
import { redact } from "../api/redact.ts";
import { isResponse } from "../evidence/response.ts";
import type { Ended } from "./sink.ts";

/** "fetch failed" says nothing without its causes, but a chain of them may be a loop. */
const MAX_CAUSES = 3;

const REFUSED = { name: "Response", message: "the worker's last request was refused" };

export function failureOf(ended: Ended<unknown>): DeadLetter["failure"] {
  const attempts = ended.records().map(({ error, durationMs, ...rest }) => ({
    ...rest,
    durationMs: Math.round(durationMs),
    ...(error !== undefined && { error: describe(error) }),
  }));
  const at = new Date().toISOString();
  const isPlainValue = !ended.rejected && !isResponse(ended.result);
  const error = isPlainValue ? REFUSED : describe(ended.result);
  return { at, kind: ended.kind, error, attempts };
}

/** Only these few fields, because clients hang whole requests, keys included, on their errors. */
export function describe(thrown: unknown, causes = MAX_CAUSES): RecordedError {
  try {
    if (isResponse(thrown)) return { name: "Response", message: `HTTP ${thrown.status}` };
    if (!isObject(thrown)) return { name: typeof thrown, message: redact(String(thrown)) };
    const { name = "object", message = "", code, cause } = thrown as Record<string, unknown>;
    return {
      name: redact(String(name)),
      message: redact(String(message)),
      ...((typeof code === "string" || typeof code === "number") && { code: redact(`${code}`) }),
      ...(cause !== undefined && causes > 0 && { cause: describe(cause, causes - 1) }),
    };
  } catch {
    return { name: "object", message: "the error could not be read" };
  }
}
