// What the core is shown of a request's body, to find its model and estimate its tokens.

import type { RequestContent } from "../generated/wire.ts";

export type Content = Pick<RequestContent, "text" | "fileBytes" | "fileType">;

/** Providers take no more, and a longer body counts by its size alone. */
const LONGEST_TEXT = 2 ** 26;
const OPENING_BRACE = 123;

const ofText = (text: string): Content =>
  text.length > LONGEST_TEXT ? ofFile(text.length) : { text, fileBytes: 0, fileType: "" };
const ofFile = (fileBytes: number, fileType = ""): Content => ({ text: "", fileBytes, fileType });

/** A stream cannot be looked into, so it counts by its `Content-Length`. */
export function contentOf(body: unknown, headers: Headers | undefined): Content {
  if (typeof body === "string") return ofText(body);
  const type = headers?.get("content-type") ?? "";
  if (!body) return ofFile(Number(headers?.get("content-length")) || 0, type);
  if (body instanceof URLSearchParams) return ofText(`${body}`);
  if (body instanceof FormData) return ofForm(body);
  const { size, byteLength = size } = body as Partial<Blob & ArrayBuffer>;
  if (byteLength === undefined) return contentOf(undefined, headers);
  if (size !== undefined) return ofFile(size, type || (body as Blob).type);
  const { buffer = body, byteOffset = 0 } = body as Partial<Uint8Array>;
  const isJson =
    byteLength > 0 && new Uint8Array(buffer as ArrayBuffer, byteOffset, 1)[0] === OPENING_BRACE;
  return isJson && byteLength <= LONGEST_TEXT
    ? ofText(new TextDecoder().decode(body as ArrayBuffer))
    : ofFile(byteLength, type);
}

function ofForm(form: FormData): Content {
  const fields: Record<string, string> = {};
  const content = ofFile(0);
  for (const [name, value] of form) {
    if (typeof value === "string") fields[name] = value;
    else {
      content.fileBytes += value.size;
      content.fileType ||= value.type;
    }
  }
  return { ...content, text: JSON.stringify(fields) };
}
