import { provideBinding } from "../engine/binding.ts";
import { loadInlineWasm } from "../engine/inline.ts";

provideBinding(loadInlineWasm);
