// Counts a prompt by its content, in the forms of all the routes.

import { isObject } from "../../api/options.ts";
import { audioSeconds, imageSize, pdfPages, type Size } from "./media.ts";
import { countTokens } from "./text.ts";

export type Json = Record<string, unknown>;

/** A piece of a prompt. A cached prefix ends where one does. */
export interface Block {
  content: string;
  tokens: number;
  /** Anthropic's `cache_control`, where the request marks this as the end of a prefix. */
  cacheMark?: unknown;
}

export type ImageRule = (size: Size, detail?: unknown) => number;

/** The markers around each message. */
const TOKENS_PER_MESSAGE = 3;
/** OpenAI's figure for a user's speech. */
const TOKENS_PER_AUDIO_SECOND = 10;
/** The low end of Anthropic's range. Both providers charge for a picture of the page as well. */
const TEXT_TOKENS_PER_PAGE = 1500;
const PAGE: Size = { width: 850, height: 1100 };

/** The fields that hold a prompt, in the order in which a model reads them. */
const FIELDS = ["tools", "system", "instructions", "messages", "input", "prompt"];

export const fieldsOf = (value: unknown): Json => (isObject(value) ? (value as Json) : {});

export const hasPrompt = (body: Json) => FIELDS.some((field) => field in body);

export function readPrompt(body: Json, imageTokens: ImageRule): Block[] {
  const blocks: Block[] = [];
  const add = (content: string, tokens = countTokens(content)) => blocks.push({ content, tokens });

  function read(value: unknown): void {
    if (typeof value === "string") add(value);
    // Embeddings take text that is already in tokens.
    else if (typeof value === "number") add(`${value}`, 1);
    else if (Array.isArray(value)) value.forEach(read);
    else if (isObject(value)) readPart(fieldsOf(value));
  }

  function readPart(part: Json): void {
    const { type, cache_control: cacheMark, ...rest } = part;
    // Chat nests a part's fields under its type, and Anthropic under `source`.
    const inner = { ...rest, ...fieldsOf(part.source ?? part[`${type}`]) };
    const data = [inner.data, inner.url, inner.file_data, inner.image_url].find(isString) ?? "";
    if (type === "image" || type === "image_url" || type === "input_image") {
      add(data, imageTokens(imageSize(data), inner.detail));
    } else if (type === "input_audio") {
      add(data, Math.ceil(audioSeconds(data) * TOKENS_PER_AUDIO_SECOND));
    } else if (type === "document" && (inner.type === "text" || inner.type === "content")) {
      read(inner.content ?? data);
    } else if (type === "document" || type === "file" || type === "input_file") {
      add(data, pdfPages(data) * (TEXT_TOKENS_PER_PAGE + imageTokens(PAGE)));
    } else if (isString(part.role)) {
      add(part.role, TOKENS_PER_MESSAGE);
      read([part.content, part.tool_calls]);
    } else {
      read(part.text ?? part.content ?? part.output ?? JSON.stringify(rest));
    }
    markLast(cacheMark);
  }

  function markLast(cacheMark: unknown): void {
    const last = blocks.at(-1);
    if (last && cacheMark) last.cacheMark = cacheMark;
  }

  for (const field of FIELDS) read(body[field]);
  markLast(body.cache_control);
  return blocks;
}

/** The text of the last message, without its files. */
export function lastText(body: Json): string {
  const prompt = body.messages ?? body.input;
  const content = Array.isArray(prompt) ? fieldsOf(prompt.at(-1)).content : prompt;
  const texts = Array.isArray(content) ? content.map((part) => fieldsOf(part).text) : [content];
  return texts.filter(isString).join(" ");
}

function isString(value: unknown): value is string {
  return typeof value === "string";
}
