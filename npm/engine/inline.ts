import { inlined } from "../generated/inline.ts";
import type { Binding } from "./binding.ts";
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

/** Undoes scripts/inline.mjs, in which a code under 34 marks the page of the next character. */
function decode(): Uint8Array<ArrayBuffer> {
  const { byteCount, key, text } = inlined();
  const bytes = new Uint8Array(byteCount);
  for (let at = 0, index = 0; at < text.length; index++) {
    const code = text.charCodeAt(at++);
    bytes[index] = key[code > 33 ? code : (code - 31) * 128 + text.charCodeAt(at++)];
  }
  return bytes;
}
