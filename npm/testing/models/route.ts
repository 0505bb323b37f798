import type { BodyStatus } from "./errors.ts";
import type { Block, ImageRule, Json } from "./prompt.ts";

/** How a provider counts. */
export interface Provider {
  imageTokens: ImageRule;
  /** How long the prefix that ends with this block is cached, if it is. */
  cacheLifetime(block: Block): number | undefined;
  /** A read of the cache is rounded down to a multiple of this. */
  cacheStep: number;
  /**
   * Whether its limits count what is used: the input that is not cached, and the output as it is
   * produced. Otherwise they count the most that might be, at arrival.
   */
  chargesUse: boolean;
}

/** What a model has to say, before it is put in a route's form. */
export interface Completion {
  /** The request's body. */
  asked: Json;
  id: number;
  model: string;
  text: string;
  /** Whether the request's output limit ended it. */
  isCut: boolean;
  /** All of the input, with what was read from the cache or written to it. */
  inputTokens: number;
  cachedTokens: number;
  cacheWriteTokens: number;
  outputTokens: number;
}

/** The server-sent events of a stream. */
export interface Events {
  opening: string;
  piece(text: string, isLast: boolean): string;
  closing: string;
  /** In place of the rest. */
  error(status: BodyStatus): string;
}

/** One endpoint of a provider's. */
export interface Route {
  provider: Provider;
  /** Other APIs have paths such as `/messages` too, so the body has a say. */
  matches(path: string, body: Json): boolean;
  whole(completion: Completion): unknown;
  /** In place of that, with a status of 200. Default: OpenAI's envelope, as at OpenRouter. */
  error?(status: BodyStatus, completion: Completion): unknown;
  /** Unset where the model writes no text. */
  events?(completion: Completion): Events;
}

export function namedEvent(type: string, fields: Json = {}): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}
