import { check, checkOptions, type Rule } from "../api/options.ts";
import type { Store } from "../api/types.ts";
import type { LinkedStore } from "../runtime/ports.ts";
import { Link } from "./link.ts";
import type { Transport } from "./protocol.ts";

export interface StoreOptions {
  /** Limiters that use the same name share their limits. It is stored, so not an API key. */
  name: string;
  /** How long the slots of a process that has died stay taken, in milliseconds. Default: 8,000. */
  lease?: number | undefined;
}

/** With the time that others take to notice, a dead process's slots are in use again within 10 s. */
const DEFAULT_LEASE = 8000;

const NAME: Rule = [
  "a string of 1 to 200 characters",
  (value) => typeof value === "string" && value.length > 0 && value.length <= 200,
];
/** @internal */
export const LEASE: Rule = [
  "a whole number of milliseconds from 1000 to 3600000",
  (value) => Number.isInteger(value) && Number(value) >= 1000 && Number(value) <= 3_600_000,
];

/** @internal */
export function createStore(options: StoreOptions, open: (name: string) => Transport): Store {
  checkOptions(options, { name: NAME, lease: LEASE });
  check("name", options?.name, NAME);
  const { name, lease = DEFAULT_LEASE } = options;
  const transport = open(name);
  const store: LinkedStore = { name, link: (driver) => new Link(driver, transport, lease) };
  return store;
}
