// Some frameworks retry whatever the headers say, and their repeat looks just like a new call, so it
// cannot be refused. They are told of a failure in a form that they do not repeat.

import { ignore } from "../api/events.ts";
import { FRAMEWORKS, type Framework } from "./clients.ts";
import type { Prepared } from "./prepare.ts";
import { withBody } from "./response.ts";

/** For an answer that was given up on. Its status and headers stay, and a clone has the true body. */
export function retellAnswer(request: Prepared, answer: Response): Response {
  const framework = frameworkOf(request);
  if (!framework?.repeats(answer.status)) return answer;
  const source: UnderlyingDefaultSource<Uint8Array> = {
    async pull(controller) {
      const given = await answer
        .text()
        .catch((error) => Promise.reject(retellError(request, error)));
      const text = framework.body(given, answer, request.summary());
      controller.enqueue(new TextEncoder().encode(text));
      controller.close();
    },
    cancel: (reason) => answer.body?.cancel(reason).catch(ignore),
  };
  const retold = withBody(answer, new ReadableStream(source, { highWaterMark: 0 }));
  retold.headers.delete("content-length");
  retold.clone = () => answer.clone();
  return retold;
}

/** For an error that was given up on. */
export function retellError(request: Prepared, error: unknown): unknown {
  return frameworkOf(request)?.error?.(error, request.summary()) ?? error;
}

function frameworkOf(request: Prepared): Framework | undefined {
  const agent = request.header("user-agent") ?? "";
  return FRAMEWORKS.find(({ userAgent }) => userAgent.test(agent));
}
