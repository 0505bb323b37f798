import { loadAddon } from "../engine/addon.ts";
import { provideBinding } from "../engine/binding.ts";
import { loadInlineWasm } from "../engine/inline.ts";
import { watchUndici } from "../fetch/undici.ts";
import { inlined } from "../generated/inline.ts";

watchUndici();

provideBinding(() => {
  const forced = process.env.PACELINE_BACKEND?.trim().toLowerCase();
  if (forced === "wasm") return loadInlineWasm(inlined);
  if (forced && forced !== "native") {
    throw new TypeError(`PACELINE_BACKEND must be "native" or "wasm"; received "${forced}"`);
  }
  try {
    return loadAddon();
  } catch (cause) {
    if (!forced) return loadInlineWasm(inlined);
    throw new Error('PACELINE_BACKEND is "native", but the addon could not be loaded', { cause });
  }
});
