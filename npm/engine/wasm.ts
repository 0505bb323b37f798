import {
  exchange,
  initSync,
  pushText,
  takePanic,
  takeText,
  wordCount,
  wordsAddress,
} from "../generated/core.js";
import type { Binding } from "./binding.ts";

/** Well under the number of arguments that any engine accepts. */
const UNITS_PER_CALL = 8192;

export function loadWasm(module: WebAssembly.Module): Binding {
  const exports = initSync({ module });
  const { memory, stackPointer } = exports as typeof exports & { stackPointer: WebAssembly.Global };
  const emptyStack = stackPointer.value;
  const view = () => new Float64Array(memory.buffer, wordsAddress(), wordCount());
  let words = view();
  return {
    backend: "wasm",
    words() {
      // Growing the memory detaches every view of it.
      if (words.length === 0) words = view();
      return words;
    },
    pushText: (text) => pushText(toUnits(text)),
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

function toUnits(text: string): Uint16Array {
  const units = new Uint16Array(text.length);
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
