import { provideBinding } from "../engine/binding.ts";
import { loadInlineWasm } from "../engine/inline.ts";
import { inlined } from "../generated/inline.ts";

provideBinding(() => loadInlineWasm(inlined));
