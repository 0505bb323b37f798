/** For text or an attribute, in HTML or SVG. */
export function escaped(text: string): string {
  return String(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
