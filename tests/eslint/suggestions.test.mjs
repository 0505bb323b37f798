import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { RuleTester } from "eslint";
import { root } from "../../scripts/shell.mjs";
import { scratchPath } from "../support/scratch.mjs";
import { lint, NAME, rule, TYPESCRIPT, withSuggestion } from "./tester.mjs";

const IMPORT = 'import { mapLimit } from "paceline";\n';
const REQUIRE = 'const { mapLimit } = require("paceline");\n';
const GET = "(id) => fetch(id)";
const WAS = `Promise.all(ids.map(${GET}));`;
const NOW = `mapLimit(ids, 8, ${GET});`;
const COMMONJS = { filename: "file.cjs", languageOptions: { sourceType: "commonjs" } };

/** A case whose import goes at the top. */
const plain = (was, now, before = "") => [before + was, IMPORT + before + now];

/** A file, the file after the suggestion, and how to parse it if not as TypeScript. */
const REWRITES = [
  plain(WAS, NOW),
  plain(
    "new Map(await Promise.all(ids.map(async (id) => [id, await fetch(id)] as const)));",
    "new Map(await mapLimit(ids, 8, async (id) => [id, await fetch(id)] as const));",
  ),
  plain(
    "const pairs: [string, Response][] = await Promise.all(ids.map(async (id) => [id, await fetch(id)]));",
    "const pairs: [string, Response][] = await mapLimit(ids, 8, async (id) => [id, await fetch(id)]);",
  ),
  plain(
    "<T,>(f: (r: Response) => T): Promise<T[]> => Promise.all(ids.map((id) => fetch(id).then(f)));",
    "<T,>(f: (r: Response) => T): Promise<T[]> => mapLimit(ids, 8, (id) => fetch(id).then(f));",
  ),
  [
    `Promise.allSettled(ids.map(${GET})).then((all): PromiseSettledResult<Response>[] => all);`,
    `import { mapSettled } from "paceline";\nmapSettled(ids, 8, ${GET}).then((all): PromiseSettledResult<Response>[] => all);`,
  ],
  plain(
    "Promise.all(ids.map(get));",
    "mapLimit(ids, 8, get);",
    "const get = (id: string) => fetch(id);",
  ),
  plain(
    `Promise.all(Array.from(new Set(ids), ${GET}));`,
    `mapLimit(Array.from(new Set(ids)), 8, ${GET});`,
  ),
  plain(
    "Promise.all(Array.from({ length: ids.length }, (_, i) => fetch(ids[i])));",
    "mapLimit(Array.from({ length: ids.length }), 8, (_, i) => fetch(ids[i]));",
  ),
  plain(
    "Promise.all(\n  (ids as any).map((id: string) => fetch(id)),\n);",
    "mapLimit(ids as any, 8, (id: string) => fetch(id));",
  ),
  plain(
    "Promise.all(Object.entries(ids).map(async ([, id], i) => [i, await fetch(id)] as const));",
    "mapLimit(Object.entries(ids), 8, async ([, id], i) => [i, await fetch(id)] as const);",
  ),
  plain(
    "Promise.all(ids.map((id) => (id ? fetch(id) : Promise.resolve(0))));",
    "mapLimit(ids, 8, async (id) => (id ? fetch(id) : Promise.resolve(0)));",
  ),
  plain(
    `const all = ids.map(${GET});\nconst answers: Response[] = await Promise.all(all);`,
    `const answers: Response[] = await ${NOW}`,
  ),

  [IMPORT + WAS, IMPORT + NOW],
  ...[
    ['import { mapLimit as each } from "paceline";', `each(ids, 8, ${GET});`],
    ['import * as pace from "paceline";', `pace.${NOW}`],
  ].map(([line, now]) => [line + WAS, line + now]),
  [
    `import { classify } from "paceline";${WAS}`,
    `import { classify, mapLimit } from "paceline";${NOW}`,
  ],
  [
    `import type { Call } from 'paceline'; // Why.\n${WAS}`,
    `import type { Call } from 'paceline'; // Why.\nimport { mapLimit } from 'paceline';\n${NOW}`,
  ],
  [
    `const mapLimit = 1;${WAS}`,
    `import { mapLimit as pacelineMapLimit } from "paceline";\nconst mapLimit = 1;pacelineMapLimit(ids, 8, ${GET});`,
  ],
  [
    `${IMPORT}(mapLimit: 1) => ${WAS}`,
    `import { mapLimit, mapLimit as pacelineMapLimit } from "paceline";\n(mapLimit: 1) => pacelineMapLimit(ids, 8, ${GET});`,
  ],

  ...[
    '"use server"\n',
    "#!/usr/bin/env node\n",
    '/// <reference lib="dom" />\n',
    "// About.\n\n",
  ].map((top) => [top + WAS, top + IMPORT + NOW]),
  plain(WAS, NOW, "/** About the call. */\n"),
  [`"use strict";\r\n${WAS}`, `"use strict";\r\n${IMPORT.trim()}\r\n${NOW}`],
  [`"use strict";\n${WAS}`, `"use strict";\n${REQUIRE}${NOW}`, COMMONJS],
  [REQUIRE + WAS, REQUIRE + NOW, COMMONJS],
  [`const p = require("paceline");${WAS}`, `const p = require("paceline");p.${NOW}`, COMMONJS],
  [`exports.all = ${WAS}`, `${REQUIRE}exports.all = ${NOW}`, { filename: "file.js" }],
];

const NO_REWRITE = [
  `Promise.all(ids.map(${GET}).map(async (answer) => (await answer).json()));`,
  `Promise.any(ids.map(${GET}));`,
  "Promise.all(ids.map((id, i, all) => fetch(all[i])));",
  "Promise.all(ids.map((...args) => fetch(args[0])));",
  "Promise.all(ids.map(function () { return fetch(arguments[2]); }));",
  "const get = (id, i, options) => fetch(id, options); Promise.all(ids.map(get));",
  'import { fetchUser } from "./users.js"; Promise.all(ids.map(fetchUser));',
  `Promise.all(ids.map(${GET}, self));`,
  `Promise.all<Response>(ids.map(${GET}));`,
  `Promise.all(ids.map<Promise<unknown>>(${GET}));`,
  `Promise.all(ids?.map(${GET}));`,
  `Promise.all(ids.flatMap(${GET}));`,
  `Promise.all(Array(n).map(${GET}));`,
  `Promise.all($("a").map(${GET}));`,
  `Promise.all(/* Why. */ ids.map(${GET}));`,
  `const all = ids.map(${GET}); ids.pop(); await Promise.all(all);`,
  `const all = ids.map(${GET}); await Promise.all(all); use(all);`,
  "const all = []; for (const id of ids) all.push(fetch(id)); Promise.all(all);",
  `(await Promise.allSettled(ids.map(${GET}))).filter((r): r is PromiseRejectedResult => !r);`,
  `let mapLimit, pacelineMapLimit; ${WAS}`,
];

const expecting = (...suggestions) => [{ messageId: "unbounded", suggestions }];
new RuleTester().run(NAME, rule, {
  valid: [],
  invalid: [
    ...REWRITES.map(([code, output, parsing = TYPESCRIPT]) => ({
      code,
      ...parsing,
      errors: expecting({ messageId: "rewrite", output }),
    })),
    ...NO_REWRITE.map((code) => ({ code, ...TYPESCRIPT, errors: expecting() })),
    { code: WAS, languageOptions: { sourceType: "script" }, errors: expecting() },
  ],
});

function projectFolder(t) {
  const folder = scratchPath(t, "project");
  mkdirSync(join(folder, "node_modules"), { recursive: true });
  for (const name of ["paceline", "@types"]) {
    symlinkSync(join(root, "node_modules", name), join(folder, "node_modules", name), "junction");
  }
  return folder;
}

test("every suggested rewrite compiles under strict TypeScript", (t) => {
  const folder = projectFolder(t);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    checkJs: true,
    skipLibCheck: true,
    target: "esnext",
    module: "nodenext",
    types: ["node"],
  };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  writeFileSync(join(folder, "globals.d.ts"), "declare const ids: string[];");
  for (const [index, [code, , parsing = TYPESCRIPT]] of REWRITES.entries()) {
    const name = `${index}.${parsing === TYPESCRIPT ? "mts" : "cjs"}`;
    writeFileSync(join(folder, name), withSuggestion(code, lint(code, parsing)[0]));
  }
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  const { status, stdout } = spawnSync(process.execPath, [tsc], { cwd: folder, encoding: "utf8" });
  assert.deepEqual({ status, stdout }, { status: 0, stdout: "" });
});

test("a rewrite gives the same values, with 8 calls at a time in place of 20", async (t) => {
  const folder = projectFolder(t);
  const code =
    "export default (client, ids) => Promise.all(ids.map((id, i) => client.get(id + i)));";
  const run = async (name, text) => {
    writeFileSync(join(folder, name), text);
    let running = 0;
    let peak = 0;
    const get = async (id) => {
      peak = Math.max(peak, ++running);
      await new Promise(setImmediate);
      running--;
      return id;
    };
    const module = await import(pathToFileURL(join(folder, name)));
    return { values: await module.default({ get }, Array(20).fill("id")), peak };
  };
  const before = await run("before.mjs", code);
  const after = await run("after.mjs", withSuggestion(code, lint(code)[0]));
  assert.equal(before.peak, 20);
  assert.deepEqual(after, { values: before.values, peak: 8 });
});
