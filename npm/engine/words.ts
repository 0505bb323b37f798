// What the generated codec reads from and writes to.

import { binding } from "./binding.ts";

/** Gathers a message, or many, until it is time to cross. */
export class Writer {
  length = 0;
  words: number[] = [];
  texts: string[] | undefined = undefined;

  number(word: number): void {
    this.words[this.length++] = word;
  }

  flag(isSet: boolean): void {
    this.words[this.length++] = isSet ? 1 : 0;
  }

  text(text: string): void {
    this.flag(text !== "");
    if (text !== "") (this.texts ??= []).push(text);
  }
}

export class Reader {
  words: Float64Array = new Float64Array();
  at = 0;

  number(): number {
    return this.words[this.at++]!;
  }

  flag(): boolean {
    return this.words[this.at++] !== 0;
  }

  text(): string {
    if (!this.flag()) return "";
    const text = binding().takeText();
    this.words = binding().words();
    return text;
  }
}
