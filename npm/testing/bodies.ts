import type { Fields } from "./dialects.ts";
import { sleep } from "./sleep.ts";
import type { VendorOptions, VendorRequest } from "./types.ts";

export interface Content {
  headers: Fields;
  body: string | AsyncIterable<string>;
}

/** Thrown to make a transport drop the connection. */
export class Reset extends Error {}

interface ChatRequest {
  model?: string;
  messages?: { content?: unknown }[];
  stream?: boolean;
  max_tokens?: number;
  max_completion_tokens?: number;
}

type Signal = AbortSignal | undefined;

const PIECE = 64 * 1024;

export function whole(value: unknown): Content & { body: string } {
  return typeof value === "string"
    ? { headers: { "content-type": "text/plain" }, body: value }
    : { headers: { "content-type": "application/json" }, body: JSON.stringify(value ?? null) };
}

export function success(request: VendorRequest, options: VendorOptions, signal: Signal): Content {
  const { reply, bytes, stream } = options;
  if (bytes !== undefined) {
    return { headers: { "content-type": "text/plain" }, body: filler(bytes) };
  }
  if (request.path.endsWith("/chat/completions")) return chat(request, options, signal);
  const { headers, body } = whole(reply ? reply(request) : { path: request.path });
  return { headers, body: stream ? drip(split(body, stream.chunks), stream.every, signal) : body };
}

/** An answer that starts well and then goes quiet, or loses its connection. */
export function broken(fault: "stall" | "cut", signal: Signal): Content {
  async function* body() {
    yield "{";
    await sleep(fault === "stall" ? Infinity : 1, signal);
    throw new Reset();
  }
  return { headers: { "content-type": "application/json" }, body: body() };
}

/** As OpenAI charges: the larger of the prompt's size and the output it may ask for. */
export function estimateTokens({ body }: VendorRequest): number {
  const { max_tokens, max_completion_tokens } = parse(body);
  return Math.max(tokensIn(body), Number(max_completion_tokens ?? max_tokens) || 0);
}

/** A completion that echoes the last message, unless `reply` gives the text or the whole body. */
function chat(request: VendorRequest, { reply, stream }: VendorOptions, signal: Signal): Content {
  const { model = "mock", messages, stream: wantsStream } = parse(request.body);
  const content = reply ? reply(request) : `Echo: ${whole(messages?.at?.(-1)?.content).body}`;
  if (typeof content !== "string") return whole(content);
  const head = { id: `chatcmpl-${request.index}`, created: Math.floor(Date.now() / 1000), model };

  if (!wantsStream) {
    const [prompt_tokens, completion_tokens] = [tokensIn(request.body), tokensIn(content)];
    return whole({
      ...head,
      object: "chat.completion",
      choices: [{ index: 0, message: { role: "assistant", content }, finish_reason: "stop" }],
      usage: { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens },
    });
  }
  const { chunks, every } = stream ?? { chunks: 3, every: 0 };
  const events = split(content, chunks).map((piece, position) => {
    const isLast = position === chunks - 1;
    const delta = { role: "assistant", content: piece };
    const choices = [{ index: 0, delta, finish_reason: isLast ? "stop" : null }];
    const data = JSON.stringify({ ...head, object: "chat.completion.chunk", choices });
    return `data: ${data}\n\n${isLast ? "data: [DONE]\n\n" : ""}`;
  });
  return { headers: { "content-type": "text/event-stream" }, body: drip(events, every, signal) };
}

function parse(body: string): ChatRequest {
  try {
    return body === "" ? {} : Object(JSON.parse(body));
  } catch {
    return {};
  }
}

function tokensIn(text: string): number {
  return Math.ceil(text.length / 4);
}

/** By code point, since each piece is encoded on its own. */
function split(text: string, pieces: number): string[] {
  const characters = Array.from(text);
  const edge = (piece: number) => Math.ceil((characters.length * piece) / pieces);
  return Array.from({ length: pieces }, (_, n) => characters.slice(edge(n), edge(n + 1)).join(""));
}

async function* drip(pieces: string[], every: number, signal: Signal): AsyncGenerator<string> {
  for (const piece of pieces) {
    await sleep(every, signal);
    yield piece;
  }
}

async function* filler(bytes: number): AsyncGenerator<string> {
  const piece = "x".repeat(Math.min(PIECE, bytes));
  for (let left = bytes; left > 0; left -= PIECE) yield piece.slice(0, left);
}
