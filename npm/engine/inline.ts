import type { Binding } from "./binding.ts";
import { loadWasm } from "./wasm.ts";

interface Inlined {
  byteCount: number;
  key: number[];
  text: string;
}

/** Loads the wasm that travels inside the JavaScript, where no bundler can lose it. */
export function loadInlineWasm(inlined: () => Inlined): Binding {
  return loadWasm(compile(decode(inlined())));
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
function decode({ byteCount, key, text }: Inlined): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(byteCount);
  for (let at = 0, index = 0; at < text.length; index++) {
    const code = text.charCodeAt(at++);
    bytes[index] = key[code > 33 ? code : (code - 31) * 128 + text.charCodeAt(at++)];
  }
  return bytes;
}
