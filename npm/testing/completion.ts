// Decides what a model says, and at what length.

import { check, FUNCTION, number, type Rule } from "../api/options.ts";
import { scramble } from "./clock.ts";
import type { Order } from "./models/order.ts";
import { lastText } from "./models/prompt.ts";
import type { Completion } from "./models/route.ts";
import { countTokens, firstTokens, textOfTokens } from "./models/text.ts";
import { either } from "./rules.ts";
import type { VendorOptions, VendorRequest } from "./types.ts";

/** More than any model writes, and few enough to fit in a string. */
const LENGTH = number(
  "an integer from 0 to 10,000,000",
  (n) => Number.isInteger(n) && n >= 0 && n <= 1e7,
);
const RANGE: Rule = [
  "a range of them, [least, most]",
  (value) =>
    Array.isArray(value) && value.length === 2 && value.every(LENGTH[1]) && value[0] <= value[1],
];
export const OUTPUT_TOKENS = either(LENGTH, RANGE, FUNCTION);

/** `turn` counts the requests that were served before this one. */
export function complete(
  order: Order,
  request: VendorRequest,
  replied: unknown,
  { outputTokens: length }: VendorOptions,
  turn: number,
): Completion {
  const { body, route, inputTokens, cachedTokens, outputLimit = Infinity } = order;
  const hasText = route?.events !== undefined;
  const wanted = hasText ? lengthFor(length, request, turn) : 0;
  let text = "";
  if (typeof replied === "string") text = replied;
  else if (replied === undefined && wanted === undefined) text = `Echo: ${lastText(body)}`;
  else if (replied === undefined) text = textOfTokens(Math.min(wanted ?? 0, outputLimit));

  const uncut = wanted ?? countTokens(text);
  const isCut = uncut > outputLimit;
  return {
    asked: body,
    id: request.index,
    model: order.model ?? "mock",
    text: isCut ? firstTokens(text, outputLimit) : text,
    isCut,
    inputTokens,
    cachedTokens,
    cacheWriteTokens: (order.prefixes.at(-1)?.tokens ?? 0) - cachedTokens,
    outputTokens: Math.min(uncut, outputLimit),
  };
}

function lengthFor(length: VendorOptions["outputTokens"], request: VendorRequest, turn: number) {
  if (typeof length === "function") {
    const tokens = length(request);
    check("what outputTokens returns", tokens, LENGTH);
    return tokens;
  }
  if (typeof length !== "object") return length;
  const [least, most] = length;
  return least + Math.floor(scatter(turn) * (most - least + 1));
}

/** From 0 to 1. Not `Math.random`, so that clients that draw on it differently meet the same lengths. */
function scatter(turn: number): number {
  return scramble(Math.imul(turn + 1, 0x9e3779b9)) / 2 ** 32;
}
