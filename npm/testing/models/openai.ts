import { type BodyStatus, openaiError } from "./errors.ts";
import { fieldsOf, type Json } from "./prompt.ts";
import { type Completion, namedEvent, type Provider, type Route } from "./route.ts";

/** The figures for GPT-4o: an image is scaled down to fit two bounds, and cut into tiles. */
const IMAGE = { base: 85, perTile: 170, tile: 512, longestEdge: 2048, shortestEdge: 768 };
/** Far fewer than a real model's, which would make large simulations slow. */
const DEFAULT_DIMENSIONS = 8;
const MOST_DIMENSIONS = 3072;

const OPENAI: Provider = {
  imageTokens({ width, height }, detail) {
    if (detail === "low") return IMAGE.base;
    const [long, short] = [Math.max(width, height), Math.min(width, height)];
    const scale = Math.min(1, IMAGE.longestEdge / long, IMAGE.shortestEdge / short);
    const tiles = (edge: number) => Math.ceil(Math.max(1, Math.round(edge * scale)) / IMAGE.tile);
    return IMAGE.base + IMAGE.perTile * tiles(long) * tiles(short);
  },
  cacheLifetime: () => 300_000,
  cacheStep: 128,
  chargesUse: false,
};

/** For requests that no language model answers. */
export const UNCACHED: Provider = { ...OPENAI, cacheLifetime: () => undefined };

export const CHAT: Route = {
  provider: OPENAI,
  matches: (path) => path.endsWith("/chat/completions"),
  whole(completion) {
    const message = { role: "assistant", content: completion.text };
    const choices = [{ index: 0, message, finish_reason: finishReason(completion) }];
    return { ...chatHead(completion, "chat.completion"), choices, usage: chatUsage(completion) };
  },
  events(completion) {
    const head = chatHead(completion, "chat.completion.chunk");
    const hasUsage = fieldsOf(completion.asked.stream_options).include_usage === true;
    const chunk = (choices: Json[], usage: unknown) =>
      `data: ${JSON.stringify({ ...head, choices, ...(hasUsage && { usage }) })}\n\n`;
    return {
      opening: "",
      piece(content, isLast) {
        const finish_reason = isLast ? finishReason(completion) : null;
        return chunk([{ index: 0, delta: { role: "assistant", content }, finish_reason }], null);
      },
      closing: `${hasUsage ? chunk([], chatUsage(completion)) : ""}data: [DONE]\n\n`,
      error: (status) => `data: ${JSON.stringify(openaiError(status))}\n\n`,
    };
  },
};

export const RESPONSES: Route = {
  provider: OPENAI,
  matches: (path, body) => path.endsWith("/responses") && "model" in body,
  whole: (completion) => responseOf(completion).response,
  error: failedResponse,
  events(completion) {
    const { response, item, part } = responseOf(completion);
    const status = "in_progress";
    const begun = { ...response, status, incomplete_details: null, output: [], usage: null };
    const place = { item_id: item.id, output_index: 0, content_index: 0 };
    let sent = 0;
    const event = (type: string, fields: Json) =>
      namedEvent(`response.${type}`, { sequence_number: sent++, ...fields });
    return {
      opening:
        event("created", { response: begun }) +
        event("in_progress", { response: begun }) +
        event("output_item.added", { output_index: 0, item: { ...item, status, content: [] } }) +
        event("content_part.added", { ...place, part: { ...part, text: "" } }),
      piece: (delta) => event("output_text.delta", { ...place, delta, logprobs: [] }),
      error: (status) => event("failed", { response: failedResponse(status, completion) }),
      // A getter, so that these are numbered after the pieces.
      get closing() {
        return (
          event("output_text.done", { ...place, text: part.text, logprobs: [] }) +
          event("content_part.done", { ...place, part }) +
          event("output_item.done", { output_index: 0, item }) +
          event(response.status, { response })
        );
      },
    };
  },
};

export const EMBEDDINGS: Route = {
  provider: UNCACHED,
  matches: (path, body) => path.endsWith("/embeddings") && "input" in body,
  whole({ asked: { input, dimensions, encoding_format }, model, inputTokens }) {
    const inputs = Array.isArray(input) && typeof input[0] !== "number" ? input : [input];
    const length = Math.min(Number(dimensions) || DEFAULT_DIMENSIONS, MOST_DIMENSIONS);
    const vector = Float32Array.from({ length }, () => length ** -0.5);
    const embedding =
      encoding_format === "base64"
        ? btoa(String.fromCharCode(...new Uint8Array(vector.buffer)))
        : Array.from(vector);
    return {
      object: "list",
      data: inputs.map((_, index) => ({ object: "embedding", index, embedding })),
      model,
      usage: { prompt_tokens: inputTokens, total_tokens: inputTokens },
    };
  },
};

const epochSeconds = () => Math.floor(Date.now() / 1000);
const finishReason = ({ isCut }: Completion) => (isCut ? "length" : "stop");

function chatHead({ id, model }: Completion, object: string) {
  return { id: `chatcmpl-${id}`, object, created: epochSeconds(), model };
}

function chatUsage({ inputTokens, cachedTokens, outputTokens }: Completion) {
  return {
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
    completion_tokens_details: { reasoning_tokens: 0 },
  };
}

function failedResponse(status: BodyStatus, completion: Completion) {
  const { response } = responseOf(completion);
  return { ...response, status: "failed", ...openaiError(status), output: [], usage: null };
}

function responseOf(completion: Completion) {
  const { id, model, text, isCut, inputTokens, cachedTokens, outputTokens } = completion;
  const status = isCut ? "incomplete" : "completed";
  const part = { type: "output_text", text, annotations: [] };
  const item = { id: `msg_${id}`, type: "message", status, role: "assistant", content: [part] };
  const response = {
    id: `resp_${id}`,
    object: "response",
    created_at: epochSeconds(),
    status,
    error: null,
    incomplete_details: isCut ? { reason: "max_output_tokens" } : null,
    model,
    output: [item],
    usage: {
      input_tokens: inputTokens,
      input_tokens_details: { cached_tokens: cachedTokens },
      output_tokens: outputTokens,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: inputTokens + outputTokens,
    },
  };
  return { response, item, part };
}
