import { attempt } from "../../evidence/text.ts";
import { MESSAGES } from "./anthropic.ts";
import { type Prefix, type PromptCache, prefixesOf, SHORTEST_CACHED } from "./cache.ts";
import { CHAT, EMBEDDINGS, RESPONSES, UNCACHED } from "./openai.ts";
import { fieldsOf, hasPrompt, type Json, readPrompt } from "./prompt.ts";
import type { Route } from "./route.ts";
import { countTokens } from "./text.ts";

/** What a request asks for, as its provider counts it. */
export interface Order {
  /** Unset for a path that is no model's. */
  route: Route | undefined;
  body: Json;
  model: string | undefined;
  inputTokens: number;
  cachedTokens: number;
  outputLimit: number | undefined;
  prefixes: Prefix[];
  /** What its arrival costs under a limit on input, and under one on all tokens. */
  charge: { inputTokens: number; tokens: number };
}

const ROUTES = [CHAT, RESPONSES, EMBEDDINGS, MESSAGES];

export function readOrder(path: string, text: string, cache: PromptCache, now: number): Order {
  const body = fieldsOf(text && attempt(() => JSON.parse(text)));
  const route = ROUTES.find((route) => route.matches(path, body));
  const { imageTokens, cacheLifetime, cacheStep, chargesUse } = route?.provider ?? UNCACHED;
  const model = typeof body.model === "string" ? body.model : undefined;

  const blocks = hasPrompt(body)
    ? readPrompt(body, imageTokens)
    : [{ content: text, tokens: countTokens(text) }];
  const inputTokens = blocks.reduce((sum, { tokens }) => sum + tokens, 0);
  const prefixes = inputTokens < SHORTEST_CACHED ? [] : prefixesOf(model, blocks, cacheLifetime);
  const cachedTokens = Math.floor(cache.read(prefixes, now) / cacheStep) * cacheStep;

  const stated = Number(body.max_completion_tokens ?? body.max_output_tokens ?? body.max_tokens);
  const outputLimit = stated >= 1 ? Math.floor(stated) : undefined;
  const uncached = inputTokens - cachedTokens;
  const charge = chargesUse
    ? { inputTokens: uncached, tokens: uncached }
    : { inputTokens, tokens: Math.max(inputTokens, outputLimit ?? 0) };
  return { route, body, model, inputTokens, cachedTokens, outputLimit, prefixes, charge };
}
