// paceline/eslint. Its types are spelled out here, so that they need none of ESLint's.

import * as noUnboundedFanout from "./rule.ts";

/** Set by the build. ESLint drops its cache when a plugin's version changes. */
declare const PACKAGE_VERSION: string;

export interface Rule {
  meta: { type: "problem"; hasSuggestions: boolean; messages: Record<string, string> };
  create(context: unknown): Record<string, (node: unknown) => void>;
}

export interface Config {
  name: string;
  plugins: { paceline: Pick<Plugin, "meta" | "rules"> };
  rules: { "paceline/no-unbounded-fanout": "error" };
}

export interface Plugin {
  meta: { name: string; version: string; namespace: string };
  rules: { "no-unbounded-fanout": Rule };
  configs: { recommended: Config };
}

export const meta: Plugin["meta"] = {
  name: "paceline",
  version: PACKAGE_VERSION,
  namespace: "paceline",
};

export const rules: Plugin["rules"] = {
  "no-unbounded-fanout": {
    meta: noUnboundedFanout.meta,
    create: noUnboundedFanout.create as Rule["create"],
  },
};

export const configs = {} as Plugin["configs"];

const plugin: Plugin = { meta, rules, configs };

// ESLint refuses two different objects under one plugin's name, so the config holds this very one.
configs.recommended = {
  name: "paceline/recommended",
  plugins: { paceline: plugin },
  rules: { "paceline/no-unbounded-fanout": "error" },
};

export default plugin;
