import { anthropicError } from "./errors.ts";
import { fieldsOf } from "./prompt.ts";
import { type Completion, namedEvent, type Provider, type Route } from "./route.ts";

const PIXELS_PER_TOKEN = 750;
/** A larger image is scaled down to fit both. */
const [LONGEST_EDGE, MOST_IMAGE_TOKENS] = [1568, 1600];

const ANTHROPIC: Provider = {
  imageTokens({ width, height }) {
    const scale = Math.min(1, LONGEST_EDGE / Math.max(width, height));
    return Math.min(MOST_IMAGE_TOKENS, Math.ceil((width * height * scale ** 2) / PIXELS_PER_TOKEN));
  },
  cacheLifetime({ cacheMark }) {
    if (!cacheMark) return undefined;
    return fieldsOf(cacheMark).ttl === "1h" ? 3_600_000 : 300_000;
  },
  cacheStep: 1,
  chargesUse: true,
};

export const MESSAGES: Route = {
  provider: ANTHROPIC,
  matches: (path, body) => path.endsWith("/messages") && "model" in body && "messages" in body,
  whole: message,
  error: anthropicError,
  events(completion) {
    const { content: _, stop_reason, usage, ...head } = message(completion);
    // The count in the first event is provisional, and the one in the last is the total.
    const soFar = { ...usage, output_tokens: Math.min(1, usage.output_tokens) };
    return {
      opening:
        namedEvent("message_start", {
          message: { ...head, content: [], stop_reason: null, usage: soFar },
        }) +
        namedEvent("content_block_start", { index: 0, content_block: { type: "text", text: "" } }) +
        namedEvent("ping"),
      piece: (text) =>
        namedEvent("content_block_delta", { index: 0, delta: { type: "text_delta", text } }),
      closing:
        namedEvent("content_block_stop", { index: 0 }) +
        namedEvent("message_delta", { delta: { stop_reason, stop_sequence: null }, usage }) +
        namedEvent("message_stop"),
      error: (status) => namedEvent("error", anthropicError(status)),
    };
  },
};

function message(completion: Completion) {
  const { id, model, text, isCut, inputTokens, cachedTokens, cacheWriteTokens } = completion;
  return {
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model,
    content: [{ type: "text", text }],
    stop_reason: isCut ? "max_tokens" : "end_turn",
    stop_sequence: null,
    usage: {
      // Unlike OpenAI's, this count leaves out the two that follow.
      input_tokens: inputTokens - cachedTokens - cacheWriteTokens,
      cache_creation_input_tokens: cacheWriteTokens,
      cache_read_input_tokens: cachedTokens,
      output_tokens: completion.outputTokens,
    },
  };
}
