// Which request of a limiter, if any, has led to the `fetch` that is being made now.

import { callAt, ownerOf } from "../runtime/attempt.ts";
import { hasAsyncContext } from "../runtime/context.ts";
import { currentAncestor } from "../runtime/lineage.ts";
import type { Prepared } from "./prepare.ts";

export interface Sender {
  readonly request: Prepared;
  /** The attempt's signal, while the wrapped `fetch` has yet to answer. */
  readonly sending: AbortSignal | undefined;
  isSending(url: string, signal: AbortSignal | undefined): boolean;
}

/** The one whose wrapped `fetch` is on the stack. */
let onStack: Sender | undefined;

/** Where there is no async context, this lets `sender` be found from inside `fetcher`. */
export function traced(sender: Sender, fetcher: typeof fetch): typeof fetch {
  if (hasAsyncContext) return fetcher;
  return (input, init) => {
    const outer = onStack;
    onStack = sender;
    try {
      return fetcher(input, init);
    } finally {
      onStack = outer;
    }
  };
}

export function requestBeingSent(signal: AbortSignal | undefined): Sender | undefined {
  const outer = callAt(currentAncestor(ownerOf(signal)));
  const call = onStack ?? outer;
  return call && "sending" in call && call.sending ? (call as Sender) : undefined;
}
