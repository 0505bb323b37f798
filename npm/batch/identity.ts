import { PacelineError } from "../api/errors.ts";

/** Just under what a `Set` can hold. */
const MAX_KEYS = 16_000_000;

export type KeyOf<Item> = (item: Item, index: number) => string;

/**
 * `keyOf`, to be called once for each item, and throwing on a key it has given before: two items
 * with one key would be given one result. A whole `list` is checked now, before any call.
 */
export function uniqueKeys<Item>(keyOf: KeyOf<Item>, list?: readonly Item[]): KeyOf<Item> {
  if (list) {
    const keys = Array.from(list, uniqueKeys(keyOf));
    return (_, index) => keys[index]!;
  }
  const seen = new Set<string>();
  return (item, index) => {
    if (index === MAX_KEYS) {
      throw new PacelineError("TOO_MANY_ITEMS", "a checkpoint holds at most 16 million items");
    }
    const key = keyOf(item, index);
    if (seen.size < seen.add(key).size) return key;
    const message = `duplicate key ${JSON.stringify(key)} at item ${index}`;
    throw new PacelineError("CHECKPOINT", `${message}; with a checkpoint, each item needs its own`);
  };
}
