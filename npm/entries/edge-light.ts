// Vercel's edge runtime compiles only the wasm that is imported with this suffix.
import { provideBinding } from "../engine/binding.ts";
import { loadWasm } from "../engine/wasm.ts";
import module from "../generated/core_bg.wasm?module";

// Next.js compiles it in another realm, where the glue's `instanceof` would take it for bytes.
provideBinding(() => loadWasm(Object.setPrototypeOf(module, WebAssembly.Module.prototype)));
