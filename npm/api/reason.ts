// A failure, or a name, as one short line that is safe to print.

import { CONTROLS, redact } from "./redact.ts";

const LONGEST_NAME = 80;
const LONGEST_REASON = 160;
/** A chain of causes may be a loop. */
const MOST_CAUSES = 4;

/** `status` is that of the answer, if there was one, and `error` what was thrown, if anything. */
export function reasonOf(status: number | undefined, error: unknown): string {
  const message = redact(messageOf(error)).replace(/\s+/g, " ").trim();
  const prefix = status && !message.includes(`${status}`) && nameOf(status);
  return printable(
    [prefix, message].filter(Boolean).join(": ") || "no reason given",
    LONGEST_REASON,
  );
}

function nameOf(status: number): string {
  return status === 200 ? "a 200 whose body failed" : `HTTP ${status}`;
}

/** Text may come from anywhere, and must not move the cursor or turn the line around. */
export function printable(text: string, longest = LONGEST_NAME): string {
  const plain = text.replace(CONTROLS, "\ufffd");
  return plain.length > longest ? `${plain.slice(0, longest)}…` : plain;
}

/** With its deepest cause, since "fetch failed" says nothing alone. Anything can be thrown. */
function messageOf(thrown: unknown): string {
  try {
    const messages: string[] = [];
    let error = thrown as { message?: unknown; code?: unknown; cause?: unknown } | undefined;
    for (let depth = 0; error && depth < MOST_CAUSES; depth++) {
      const message = typeof error === "object" ? error.message || error.code : error;
      if (message) messages.push(String(message));
      error = error.cause as typeof error;
    }
    return [...new Set([messages[0], messages.at(-1)])].join(": ");
  } catch {
    return "";
  }
}
