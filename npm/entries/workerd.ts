// Workers may not compile bytes while handling a request, so the runtime compiles this import.
import { provideBinding } from "../engine/binding.ts";
import { loadWasm } from "../engine/wasm.ts";
import module from "../generated/core_bg.wasm";

provideBinding(() => loadWasm(module));
