/** What an option may be, in words, and the test for it. */
export type Rule = readonly [allowed: string, accepts: (value: unknown) => boolean];

const isNumber = (value: unknown): value is number => Number.isFinite(value);

export const finite: Rule = ["a finite number", isNumber];
export const span: Rule = ["a number, 0 or more", (value) => isNumber(value) && value >= 0];
export const positive: Rule = ["a positive number", (value) => isNumber(value) && value > 0];
export const count: Rule = ["an integer, 0 or more", (v) => Number.isInteger(v) && Number(v) >= 0];
export const size: Rule = ["a positive integer", (v) => Number.isInteger(v) && Number(v) > 0];
export const flag: Rule = ["true or false", (value) => typeof value === "boolean"];
export const callable: Rule = ["a function", (value) => typeof value === "function"];
export const list: Rule = ["an array", Array.isArray];
export const object: Rule = ["an object", (value) => typeof value === "object" && value !== null];
export const status: Rule = [
  "a status from 200 to 599",
  (value) => Number.isInteger(value) && Number(value) >= 200 && Number(value) <= 599,
];
export const anything: Rule = ["anything", () => true];

export function oneOf(names: readonly unknown[]): Rule {
  return [`one of ${names.map((name) => `"${name}"`).join(", ")}`, (v) => names.includes(v)];
}

export function either(...rules: Rule[]): Rule {
  const allowed = rules.map(([words]) => words).join(", or ");
  return [allowed, (value) => rules.some(([, accepts]) => accepts(value))];
}

export function check(name: string, value: unknown, [allowed, accepts]: Rule): void {
  if (accepts(value)) return;
  const shown = typeof value === "string" ? JSON.stringify(value) : String(value);
  throw new TypeError(`${name} must be ${allowed}; received ${shown} (${typeof value})`);
}

/** Checks each option that is set. A misspelt one would quietly make a test prove nothing. */
export function checkOptions(owner: string, options: object, rules: Record<string, Rule>): void {
  check(`the options of ${owner}`, options, object);
  for (const [name, value] of Object.entries(options)) {
    const rule = Object.hasOwn(rules, name) ? rules[name] : undefined;
    if (!rule) {
      const known = Object.keys(rules).join(", ");
      throw new TypeError(`${owner} has no option "${name}"; it takes ${known}`);
    }
    if (value !== undefined) check(name, value, rule);
  }
}
