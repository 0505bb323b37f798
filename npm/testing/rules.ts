// The kit's own kinds of option. A misspelt one would quietly make a test prove nothing.

import { COUNT, check, checkOptions, isObject, number, type Rule } from "../api/options.ts";
import { BODY_STATUSES } from "./models/errors.ts";

export const SPAN = number("a finite number, 0 or more", (n) => n >= 0 && n < Infinity);
const STATUS = number(
  "a status from 200 to 599",
  (n) => Number.isInteger(n) && n >= 200 && n <= 599,
);
export const ARRAY: Rule = ["an array", Array.isArray];
export const OBJECT: Rule = ["an object", isObject];
export const ANYTHING: Rule = ["anything", () => true];

export function oneOf(names: readonly unknown[]): Rule {
  return [`one of ${names.map((name) => `"${name}"`).join(", ")}`, (v) => names.includes(v)];
}

export function either(...rules: Rule[]): Rule {
  const allowed = rules.map(([words]) => words).join(", or ");
  return [allowed, (value) => rules.some(([, test]) => test(value))];
}

const ANSWER_RULES = { status: STATUS, waitMs: SPAN, headers: OBJECT, body: ANYTHING };
const BODY_RULES = { inBody: oneOf([...BODY_STATUSES, "cut", "stall", "end"]), after: COUNT };

export function checkFault(fault: unknown, name: string, otherWords: string[] = []): void {
  if (isObject(fault) && "inBody" in fault) {
    checkOptions(fault, BODY_RULES);
    check("inBody", fault.inBody, BODY_RULES.inBody);
  } else if (isObject(fault)) {
    checkOptions(fault, ANSWER_RULES);
    check("status", (fault as { status?: unknown }).status, STATUS);
  } else {
    check(name, fault, either(STATUS, oneOf(["hang", "reset", "stall", "cut", ...otherWords])));
  }
}
