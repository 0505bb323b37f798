import { provideBinding } from "../binding.ts";
import { loadInlineWasm } from "../load/inline.ts";

provideBinding(loadInlineWasm);
