import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { range } from "./scenario.mjs";

/** The options of a chat request whose prompt is `words` tokens long. */
export function chat({ model = "m", words = 100, key = "key-1", ...rest } = {}) {
  const messages = [{ role: "user", content: "word ".repeat(words) }];
  return {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${key}` },
    body: JSON.stringify({ model, messages, ...rest }),
  };
}

/** A mock vendor behind a limiter. `run(count, request)` sends the chat that `request(item)` describes. */
export function modelBatch(vendorOptions, limiterOptions) {
  const vendor = mockVendor({ latency: 1000, ...vendorOptions });
  const events = [];
  const onEvent = (event) => events.push(event);
  const limiter = createLimiter({
    concurrency: 64,
    idempotent: true,
    fetch: vendor.fetch,
    onEvent,
    ...limiterOptions,
  });
  const url = `${vendor.url}/v1/chat/completions`;
  const run = (count, request = () => ({})) =>
    mapSettled(range(count), limiter, async (item, _index, call) =>
      (await call.fetch(url, chat(request(item)))).text(),
    );
  return { vendor, limiter, events, url, run };
}

/** What the vendor has charged, in tokens. */
export const spentAt = ({ requests }) =>
  requests.reduce((sum, { inputTokens, outputTokens }) => sum + inputTokens + outputTokens, 0);
