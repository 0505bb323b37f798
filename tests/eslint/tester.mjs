import { describe, it } from "node:test";
import typescript from "@typescript-eslint/parser";
import { Linter, RuleTester } from "eslint";
import paceline from "paceline/eslint";

RuleTester.describe = describe;
RuleTester.it = it;

export const NAME = "no-unbounded-fanout";
export const rule = paceline.rules[NAME];
export const TYPESCRIPT = { filename: "file.ts", languageOptions: { parser: typescript } };

/** The rule's reports on a file. */
export function lint(code, { filename = "file.js", languageOptions = {} } = {}) {
  const config = [paceline.configs.recommended, { files: [filename], languageOptions }];
  const messages = new Linter().verify(code, config, filename);
  const fatal = messages.find((message) => message.fatal);
  if (fatal) throw new Error(`${fatal.message}\n${code}`);
  return messages;
}

export function withSuggestion(code, message) {
  const { range, text } = message.suggestions[0].fix;
  return code.slice(0, range[0]) + text + code.slice(range[1]);
}
