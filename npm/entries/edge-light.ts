// Vercel's edge runtime compiles only the wasm that is imported with this suffix.
import { provideBinding } from "../binding.ts";
import module from "../generated/core_bg.wasm?module";
import { loadWasm } from "../load/wasm.ts";

provideBinding(() => loadWasm(module));
