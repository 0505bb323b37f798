import type { Binding } from "../binding.ts";
import encoded from "../generated/inline.js";
import { loadWasm } from "./wasm.ts";

/** Loads the wasm that travels inside the JavaScript, where no bundler can lose it. */
export function loadInlineWasm(): Binding {
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  return loadWasm(new WebAssembly.Module(bytes));
}
