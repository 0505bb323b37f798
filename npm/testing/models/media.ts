// Reads from inline files the measures that providers charge by. Each takes base64 or a data URL,
// and has a default for anything else, such as a link.

import { attempt } from "../../evidence/text.ts";

export interface Size {
  width: number;
  height: number;
}

const DEFAULT_SIZE: Size = { width: 1024, height: 1024 };
/** An MP3 at 128 kbit/s. */
const DEFAULT_BYTES_PER_SECOND = 16_000;
/** A JPEG's size comes after its metadata, which can hold a thumbnail. */
const JPEG_HEAD = 256 * 1024;

export function imageSize(data: string): Size {
  const head = decode(data, 24);
  let size: Size | undefined;
  if (head.startsWith("\x89PNG")) {
    size = { width: bigEndian(head, 16, 4), height: bigEndian(head, 20, 4) };
  } else if (head.startsWith("GIF8")) {
    size = { width: littleEndian(head, 6, 2), height: littleEndian(head, 8, 2) };
  } else if (head.startsWith("\xff\xd8")) {
    size = jpegSize(decode(data, JPEG_HEAD));
  }
  return size && size.width > 0 && size.height > 0 ? size : DEFAULT_SIZE;
}

export function audioSeconds(data: string): number {
  const head = decode(data, 36);
  const stated = head.startsWith("WAVEfmt ", 8) ? littleEndian(head, 28, 4) : 0;
  return (base64Of(data).length * 0.75) / (stated || DEFAULT_BYTES_PER_SECOND);
}

/** Pages that are listed in compressed streams cannot be seen, and count as one in all. */
export function pdfPages(data: string): number {
  return decode(data, Infinity).match(/\/Type\s*\/Page\b/g)?.length ?? 1;
}

function jpegSize(bytes: string): Size | undefined {
  for (let at = 2; bytes[at] === "\xff"; at += 2 + bigEndian(bytes, at + 2, 2)) {
    const marker = bytes.charCodeAt(at + 1);
    const startsFrame = marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker);
    if (startsFrame) {
      return { height: bigEndian(bytes, at + 5, 2), width: bigEndian(bytes, at + 7, 2) };
    }
  }
  return undefined;
}

function base64Of(data: string): string {
  return data.startsWith("data:") ? data.slice(data.indexOf(",") + 1) : data;
}

/** The first bytes, one to a character. */
function decode(data: string, bytes: number): string {
  return attempt(() => atob(base64Of(data).slice(0, Math.ceil(bytes / 3) * 4))) ?? "";
}

function bigEndian(bytes: string, at: number, length: number): number {
  let value = 0;
  for (let n = 0; n < length; n++) value = value * 256 + bytes.charCodeAt(at + n);
  return value;
}

function littleEndian(bytes: string, at: number, length: number): number {
  let value = 0;
  for (let n = length - 1; n >= 0; n--) value = value * 256 + bytes.charCodeAt(at + n);
  return value;
}
