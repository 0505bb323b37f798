import {
  exchange,
  initSync,
  pushText,
  pushUtf8,
  takePanic,
  takeText,
  wordCount,
  wordsAddress,
} from "../generated/core.js";
import type { Binding } from "./binding.ts";

/** Well under the number of arguments that any engine accepts. */
const UNITS_PER_CALL = 8192;
/** From this length an encoder repays the buffer that it makes. Jest's jsdom has none. */
const LONG_TEXT = 256;

export function loadWasm(module: WebAssembly.Module): Binding {
  const exports = initSync({ module });
  const { memory, stackPointer } = exports as typeof exports & { stackPointer: WebAssembly.Global };
  const emptyStack = stackPointer.value;
  // Asked for first, as the first call sets up the engine, which may grow the memory.
  const address = wordsAddress();
  const view = () => new Float64Array(memory.buffer, address, wordCount());
  let words = view();
  return {
    backend: "wasm",
    words() {
      // Growing the memory detaches every view of it.
      if (words.length === 0) words = view();
      return words;
    },
    pushText(text) {
      if (text.length < LONG_TEXT || !globalThis.TextEncoder) pushText(toUnits(text));
      else pushUtf8(new TextEncoder().encode(text));
    },
    takeText: () => fromUnits(takeText()),
    exchange() {
      try {
        exchange();
      } catch (trap) {
        stackPointer.value = emptyStack;
        const panic = fromUnits(takePanic());
        throw panic ? new Error(panic, { cause: trap }) : trap;
      }
    },
  };
}

/** Not a typed array, which beyond a few words is slow to make. */
function toUnits(text: string): number[] {
  const units = new Array<number>(text.length);
  for (let index = 0; index < text.length; index++) units[index] = text.charCodeAt(index);
  return units;
}

function fromUnits(units: Uint16Array): string {
  let text = "";
  for (let start = 0; start < units.length; start += UNITS_PER_CALL) {
    text += Reflect.apply(String.fromCharCode, null, units.subarray(start, start + UNITS_PER_CALL));
  }
  return text;
}
