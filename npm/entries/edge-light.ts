// Vercel's edge runtime compiles only the wasm that is imported with this suffix.
import { provideBinding } from "../binding.ts";
import module from "../generated/core_bg.wasm?module";
import { loadWasm } from "../load/wasm.ts";

// Next.js compiles it in another realm, where the glue's `instanceof` would take it for bytes.
provideBinding(() => loadWasm(Object.setPrototypeOf(module, WebAssembly.Module.prototype)));
