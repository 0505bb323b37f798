// A stand-in for a tokenizer. Like a real one it goes by words, so that no estimate made from a
// text's length agrees with it by construction.

const LETTERS_PER_TOKEN = 6;
const DIGITS_PER_TOKEN = 3;
const SPACE = 32;

/** A space is part of the word after it. Any other character is a token of its own. */
export function countTokens(text: string): number {
  return scan(text, Infinity).tokens;
}

export function firstTokens(text: string, most: number): string {
  // A lone half of a surrogate pair cannot be encoded.
  return text.slice(0, scan(text, most).end).replace(/[\ud800-\udbff]$/, "");
}

export function textOfTokens(tokens: number): string {
  return "word ".repeat(tokens).trimEnd();
}

/** By code point, since each piece is encoded on its own. */
export function split(text: string, pieces: number): string[] {
  const characters = Array.from(text);
  const edge = (piece: number) => Math.ceil((characters.length * piece) / pieces);
  return Array.from({ length: pieces }, (_, n) => characters.slice(edge(n), edge(n + 1)).join(""));
}

function scan(text: string, most: number): { tokens: number; end: number } {
  let [tokens, letters, digits] = [0, 0, 0];
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    letters = (code >= 65 && code <= 90) || (code >= 97 && code <= 122) ? letters + 1 : 0;
    digits = code >= 48 && code <= 57 ? digits + 1 : 0;
    const startsToken =
      letters + digits === 0
        ? code !== SPACE
        : letters % LETTERS_PER_TOKEN === 1 || digits % DIGITS_PER_TOKEN === 1;
    if (!startsToken) continue;
    if (tokens === most) return { tokens, end: at };
    tokens++;
  }
  return { tokens, end: text.length };
}
