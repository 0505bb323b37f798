import type { Block } from "./prompt.ts";

/** The start of a prompt, up to the end of one of its blocks. */
export interface Prefix {
  key: string;
  tokens: number;
  /** How long it is kept after each use. Unset if this request does not store it. */
  lifetime: number | undefined;
}

/** Neither provider caches less. */
export const SHORTEST_CACHED = 1024;

/** Those that are long enough to be cached, from the shortest. */
export function prefixesOf(
  model: string | undefined,
  blocks: Block[],
  lifetimeOf: (block: Block) => number | undefined,
): Prefix[] {
  const prefixes: Prefix[] = [];
  let [hash, tokens] = [0, 0];
  for (const block of blocks.slice(0, blocks.findLastIndex(lifetimeOf) + 1)) {
    hash = fnv(block.content, hash);
    tokens += block.tokens;
    if (tokens < SHORTEST_CACHED) continue;
    prefixes.push({ key: `${model} ${tokens} ${hash}`, tokens, lifetime: lifetimeOf(block) });
  }
  return prefixes;
}

/** The prefixes that were used lately. */
export class PromptCache {
  /** In order of use. */
  readonly #entries = new Map<string, { usedAt: number; lifetime: number }>();

  /** The tokens in the longest of `prefixes` that it holds. */
  read(prefixes: Prefix[], now: number): number {
    return prefixes.findLast(({ key }) => this.#lifetimeOf(key, now))?.tokens ?? 0;
  }

  write(prefixes: Prefix[], now: number): void {
    for (const prefix of prefixes) {
      const lifetime = prefix.lifetime ?? this.#lifetimeOf(prefix.key, now);
      this.#entries.delete(prefix.key);
      if (lifetime) this.#entries.set(prefix.key, { usedAt: now, lifetime });
    }
    for (const key of this.#entries.keys()) {
      if (this.#lifetimeOf(key, now)) break;
      this.#entries.delete(key);
    }
  }

  #lifetimeOf(key: string, now: number): number | undefined {
    const entry = this.#entries.get(key);
    return entry && now < entry.usedAt + entry.lifetime ? entry.lifetime : undefined;
  }
}

/** The FNV-1a hash, so that the cache need not keep the prompts. */
function fnv(text: string, seed: number): number {
  let hash = seed ^ 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}
