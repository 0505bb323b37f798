// Base64 would cost a third more after gzip, because it spreads each byte over two characters and
// so hides repeats. Here a byte is always the same text: one character for the commonest, and a
// page mark and a character for the rest. npm/engine/inline.ts reads it back.

/** Marks for the second and third page: the characters with codes 32 and 33. */
const PAGES = ["", " ", "!"];

/** Printable ASCII that no minifier, template literal or inline <script> has to escape. */
const LETTERS = Array.from({ length: 93 }, (_, index) => String.fromCharCode(34 + index)).filter(
  (letter) => !"\"'`\\$<".includes(letter),
);

/** The source of a TypeScript module that carries `bytes`. */
export function inlineModule(bytes) {
  const counts = new Array(256).fill(0);
  for (const byte of bytes) counts[byte]++;
  const commonestFirst = [...counts.keys()].sort((a, b) => counts[b] - counts[a]);

  const spellings = [];
  const key = new Uint8Array(PAGES.length * 128);
  commonestFirst.forEach((byte, rank) => {
    const [page, letter] = [Math.floor(rank / LETTERS.length), LETTERS[rank % LETTERS.length]];
    spellings[byte] = PAGES[page] + letter;
    key[page * 128 + letter.charCodeAt(0)] = byte;
  });
  const text = Array.from(bytes, (byte) => spellings[byte]).join("");
  const spelled = JSON.stringify({ byteCount: bytes.length, key: [...key], text });
  return `export const inlined = () => (${spelled});\n`;
}
