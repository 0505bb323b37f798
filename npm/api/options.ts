/** What an option may be, in words and as a test. */
export type Rule = readonly [allowed: string, test: (value: unknown) => boolean];
export type Rules = Readonly<Record<string, Rule>>;

import type { Budget } from "./usage.ts";
export const number = (allowed: string, test: (value: number) => boolean): Rule => [
  allowed,
  (value) => typeof value === "number" && test(value),
];

export const POSITIVE_INTEGER = number("a positive integer", (n) => Number.isInteger(n) && n > 0);
export const TOKENS = number("a number of tokens, 0 or more", (n) => n >= 0 && n <= 1e15);
export const FINITE = number("a finite number", Number.isFinite);
export const STRING: Rule = ["a string", (value) => typeof value === "string"];
export const FUNCTION: Rule = ["a function", (value) => typeof value === "function"];
export const COUNT = number(
  "an integer of 0 or more, or Infinity",
  (n) => n >= 0 && (Number.isInteger(n) || n === Infinity),
);
const DURATION = number("a positive number of milliseconds, or Infinity", (n) => n > 0);
export const RATE = number("a positive, finite number", (n) => n > 0 && n < Infinity);
export const BOOLEAN: Rule = ["true or false", (value) => typeof value === "boolean"];
const SIGNAL: Rule = [
  "an AbortSignal",
  (value) => isObject(value) && "aborted" in value && "addEventListener" in value,
];
const CHECKPOINT: Rule = [
  "a checkpoint, such as fileCheckpoint(path) from paceline/node",
  (value) => isObject(value) && "open" in value && typeof value.open === "function",
];

const perItem = ([allowed, test]: Rule): Rule => [
  `${allowed}, or a function of the item`,
  (value) => typeof value === "function" || test(value),
];

export const CALL_RULES = {
  timeout: DURATION,
  totalTimeout: DURATION,
  idleTimeout: DURATION,
  maxAttempts: POSITIVE_INTEGER,
  idempotent: BOOLEAN,
  verdict: FUNCTION,
  scope: STRING,
  cost: TOKENS,
  priority: FINITE,
  tenant: STRING,
  affinity: STRING,
  signal: SIGNAL,
  onEvent: FUNCTION,
} satisfies Rules;

export const DEFAULT_LIMITS = { maxWait: 5 * 60_000, maxQueue: 1_000_000 };

export const SCOPE_RULES: Rules = {
  concurrency: POSITIVE_INTEGER,
  requestsPerSecond: RATE,
  requestsPerMinute: RATE,
  tokensPerMinute: RATE,
};

export const AMOUNT = number("a finite number, 0 or more", (n) => n >= 0 && n < Infinity);
const BUDGET: Rule = ["an object with a limit", isObject];
export const USAGE_RULES: Rules = {
  inputTokens: TOKENS,
  cachedTokens: TOKENS,
  cacheWriteTokens: TOKENS,
  outputTokens: TOKENS,
  model: STRING,
};

export const LIMITER_RULES: Rules = {
  ...SCOPE_RULES,
  pool: ["an array of members", Array.isArray],
  budget: BUDGET,
  maxWait: DURATION,
  maxQueue: COUNT,
  fetch: FUNCTION,
  perRequest: FUNCTION,
  perScope: FUNCTION,
  store: [
    "made by redisStore, durableObjectStore or fileStore",
    (store) => isObject(store) && "link" in store,
  ],
  ...CALL_RULES,
};

export const BATCH_RULES: Rules = {
  ...CALL_RULES,
  scope: perItem(STRING),
  cost: perItem(TOKENS),
  priority: perItem(FINITE),
  tenant: perItem(STRING),
  affinity: perItem(STRING),
  stopSignal: SIGNAL,
  maxItems: COUNT,
  job: STRING,
  key: FUNCTION,
  version: perItem(STRING),
  checkpoint: CHECKPOINT,
  budget: BUDGET,
  onProgress: FUNCTION,
};

export const CLOSE_RULES: Rules = {
  timeout: number("a number of milliseconds, 0 or more", (n) => n >= 0),
};

export const STREAM_RULES: Rules = { ...BATCH_RULES, ordered: BOOLEAN, buffer: POSITIVE_INTEGER };

export function check(name: string, value: unknown, [allowed, test]: Rule): void {
  if (!test(value)) throw badValue(name, allowed, value);
}

/** An option that is `undefined` is not set. */
export function checkOptions(options: unknown, rules: Rules): void {
  if (options === undefined) return;
  if (!isObject(options) || Array.isArray(options)) throw badValue("options", "an object", options);
  for (const name in options) {
    const value = (options as Record<string, unknown>)[name];
    const rule = Object.hasOwn(rules, name) ? rules[name] : undefined;
    if (!rule) throw unknownOption(name, rules);
    if (value !== undefined) check(name, value, rule);
  }
}

/** A copy, so that later changes to the caller's object have no effect. */
export function checkedBudget(budget: Budget): Budget {
  const { limit, price } = budget;
  check("budget.limit", limit, AMOUNT);
  if (price !== undefined) check("budget.price", price, FUNCTION);
  checkOptions(budget, { limit: AMOUNT, price: FUNCTION });
  return { limit, price };
}

/** For the options that a function of the user's returns. */
export function checkReturned(name: string, options: unknown, rules: Rules): void {
  const isOptions = options === undefined || (isObject(options) && !("then" in options));
  if (!isOptions) throw badValue(`what ${name} returns`, "options", options);
  checkOptions(options, rules);
}

/** The options that `rules` names, each read once, so that getters and inherited ones count. */
export function copyOptions<Options extends object>(options: Options, rules: Rules): Options {
  const copy: Record<string, unknown> = {};
  for (const name in rules) if (name in options) copy[name] = options[name as keyof Options];
  return copy as Options;
}

export function badValue(name: string, allowed: string, value: unknown): TypeError {
  return new TypeError(`${name} must be ${allowed}; received ${describe(value)}`);
}

export function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

export function isThenable<Value>(value: Value | PromiseLike<Value>): value is PromiseLike<Value> {
  return typeof (value as PromiseLike<Value> | undefined)?.then === "function";
}

/** `next` of what is given: in this same turn, unless that is a promise. */
export function andThen<Value, Next>(
  given: Value | PromiseLike<Value>,
  next: (value: Value) => Next | PromiseLike<Next>,
): Next | PromiseLike<Next> {
  return isThenable(given) ? Promise.resolve(given).then(next) : next(given);
}

function unknownOption(name: string, rules: Rules): TypeError {
  const advice =
    Object.hasOwn(LIMITER_RULES, name) && "maxItems" in rules
      ? "it belongs to the limiter options, which a batch takes as its second argument"
      : `the options here are ${Object.keys(rules).join(", ")}`;
  return new TypeError(`unknown option ${quote(name)}; ${advice}`);
}

/** Objects and long strings are only named, as they may hold credentials. */
function describe(value: unknown): string {
  if (value === null || value === undefined || typeof value === "number") return String(value);
  if (typeof value === "string") return value.length > 20 ? "a string" : `${quote(value)} (string)`;
  if (typeof value === "function") return "a function";
  if (!isObject(value)) return `${String(value)} (${typeof value})`;
  return Array.isArray(value) ? "an array" : "then" in value ? "a promise" : "an object";
}

function quote(text: string): string {
  return JSON.stringify(text.slice(0, 40));
}
