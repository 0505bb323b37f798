// Pages have no store, so their core leaves that part out. Importing a store brings the whole one.
import { provideFallbackBinding } from "../engine/binding.ts";
import { loadInlineWasm } from "../engine/inline.ts";
import { inlined } from "../generated/inline-lean.ts";

provideFallbackBinding(() => loadInlineWasm(inlined));
