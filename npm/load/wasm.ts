import type { Binding } from "../binding.ts";
import {
  exchange,
  initSync,
  pushText,
  takeText,
  wordCount,
  wordsAddress,
} from "../generated/core.js";

export function loadWasm(module: WebAssembly.Module): Binding {
  const { memory } = initSync({ module });
  const view = () => new Float64Array(memory.buffer, wordsAddress(), wordCount());
  let words = view();
  return {
    backend: "wasm",
    words() {
      // Growing the memory detaches every view of it.
      if (words.length === 0) words = view();
      return words;
    },
    pushText,
    takeText,
    exchange,
  };
}
