import type { Binding } from "../binding.ts";
import { BYTE_COUNT, EVERY_BYTE, WASM } from "../generated/inline.ts";
import { loadWasm } from "./wasm.ts";

/** Loads the wasm that travels inside the JavaScript, where no bundler can lose it. */
export function loadInlineWasm(): Binding {
  return loadWasm(compile(decode()));
}

function compile(bytes: Uint8Array<ArrayBuffer>): WebAssembly.Module {
  try {
    return new WebAssembly.Module(bytes);
  } catch (cause) {
    throw new Error(
      "paceline was not allowed to compile WebAssembly. " +
        "In a Content Security Policy, add 'wasm-unsafe-eval' to script-src",
      { cause },
    );
  }
}

/** Undoes scripts/inline.mjs. `EVERY_BYTE` spells 0 to 255 in turn, and so gives the key. */
function decode(): Uint8Array<ArrayBuffer> {
  const key = new Uint8Array(512);
  readSymbols(EVERY_BYTE, (symbol, byte) => {
    key[symbol] = byte;
  });
  const bytes = new Uint8Array(BYTE_COUNT);
  readSymbols(WASM, (symbol, index) => {
    bytes[index] = key[symbol];
  });
  return bytes;
}

function readSymbols(text: string, take: (symbol: number, index: number) => void): void {
  for (let at = 0, index = 0; at < text.length; index++) {
    const code = text.charCodeAt(at++);
    take(code > 33 ? code : (code - 31) * 128 + text.charCodeAt(at++), index);
  }
}
