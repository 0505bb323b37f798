// Workers may not compile bytes while handling a request, so the runtime compiles this import.
import { provideBinding } from "../binding.ts";
import module from "../generated/core_bg.wasm";
import { loadWasm } from "../load/wasm.ts";

provideBinding(() => loadWasm(module));
