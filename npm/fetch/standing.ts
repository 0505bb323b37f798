// A standing stream is kept open for whatever the server may have to say later. It is not work in
// progress, as the streamed answer of a model is.

import { SUBSCRIPTIONS } from "./clients.ts";
import type { Prepared } from "./prepare.ts";

export function asksForStandingStream(request: Prepared): boolean {
  return SUBSCRIPTIONS.some(
    ([method, header, value]) =>
      request.header(header)?.toLowerCase().includes(value) && request.summary().method === method,
  );
}

export function isStandingStream(request: Prepared, { ok, headers }: Response): boolean {
  return (
    asksForStandingStream(request) &&
    ok &&
    /^text\/event-stream/i.test(headers.get("content-type") ?? "")
  );
}
