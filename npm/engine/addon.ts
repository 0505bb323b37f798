import type { Binding } from "./binding.ts";

interface Addon {
  wordCount(): number;
  open(words: Float64Array): Pick<Binding, "exchange" | "pushText" | "takeText">;
}

export function loadAddon(): Binding {
  const module = { exports: {} as Addon };
  // Bundlers follow `require` into the binary and fail; they leave `dlopen` alone.
  const file = `paceline-${process.platform}-${process.arch}.node`;
  process.dlopen(module, `${import.meta.dirname}/../native/${file}`);
  const words = new Float64Array(module.exports.wordCount());
  const { exchange, pushText, takeText } = module.exports.open(words);
  return { backend: "native", words: () => words, pushText, takeText, exchange };
}
