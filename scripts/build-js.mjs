// One ES module graph and one CommonJS graph. Each has a tiny file per runtime and subpath, which
// chooses the loader and re-exports from shared chunks, so subpaths never duplicate a module.
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { build } from "rolldown";
import { root, tool } from "./shell.mjs";

const SOURCES = {
  index: "index",
  node: "node/index",
  testing: "testing/index",
  redis: "redis/index",
  cloudflare: "cloudflare/index",
};
const subpaths = Object.keys(SOURCES);
const LINT_PLUGIN = "eslint/index";

export async function buildJs() {
  await bundle("esm", "js", ["node", "browser", "portable", "workerd", "edge-light"]);
  copyFileSync(join(root, "npm/generated/core_bg.wasm"), join(root, "dist/esm/core.wasm"));

  // On Node, `import` goes through the CommonJS build, so that a program has one copy of it.
  const { output } = await bundle("cjs", "cjs", ["node", "portable"]);
  for (const subpath of subpaths) {
    const { exports, fileName } = output.find(({ name }) => name === `${subpath}.node`);
    write(
      `cjs/${subpath}.node.mjs`,
      `import api from "./${fileName}";\nexport const { ${exports.join(", ")} } = api;\n`,
    );
  }
  await bundleLintPlugin();
}

/** The declarations are CommonJS, which both module systems can refer to. */
export function buildTypes() {
  const folder = join(root, "dist/types");
  rmSync(folder, { recursive: true, force: true });
  tool("typescript/bin/tsc", ["--noEmit", "false", "--emitDeclarationOnly", "--outDir", folder]);

  // Only what the public API refers to is shipped. A Map's loop visits what is added meanwhile.
  const entries = [...Object.values(SOURCES), LINT_PLUGIN];
  const reached = new Map(entries.map((name) => [`${name}.d.ts`, ""]));
  for (const path of reached.keys()) {
    const text = readFileSync(join(folder, path), "utf8");
    reached.set(path, text);
    for (const [, module] of text.matchAll(/(?:from |import\()"(\.[^"]*)\.ts"/g)) {
      const imported = posix.join(path, "..", `${module}.d.ts`);
      if (!reached.has(imported)) reached.set(imported, "");
    }
  }
  rmSync(folder, { recursive: true });
  for (const [path, text] of reached) write(`types/${path}`, text);

  write("types/package.json", '{ "type": "commonjs" }\n');
  for (const name of Object.values(SOURCES)) {
    write(`types/${name}.d.mts`, 'export * from "./index.js";\n');
  }
  write(
    `types/${LINT_PLUGIN}.d.mts`,
    'import type { Plugin } from "./index.js";\nexport { type Config, configs, meta, type Plugin, type Rule, rules } from "./index.js";\ndeclare const plugin: Plugin;\nexport default plugin;\n',
  );
}

/** It shares no code with the rest, and loads no core, so one file serves every runtime. */
async function bundleLintPlugin() {
  const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  await build({
    input: source(LINT_PLUGIN),
    transform: { target: "es2023", define: { PACKAGE_VERSION: JSON.stringify(version) } },
    output: {
      format: "cjs",
      exports: "named",
      file: join(root, "dist/cjs/eslint.cjs"),
      comments: { jsdoc: false },
      // `require` has to give the very object that `configs.recommended` registers.
      footer: "module.exports = exports.default;\nmodule.exports.default = exports.default;",
    },
  });
  write(
    "cjs/eslint.mjs",
    'import plugin from "./eslint.cjs";\nexport const { meta, rules, configs } = plugin;\nexport default plugin;\n',
  );
}

function bundle(format, extension, runtimes) {
  const modules = new Map();
  for (const runtime of runtimes) {
    for (const subpath of subpaths) {
      const loader = JSON.stringify(source(`entries/${runtime}`));
      const api = JSON.stringify(source(SOURCES[subpath]));
      modules.set(`${subpath}.${runtime}`, `import ${loader};\nexport * from ${api};`);
    }
  }
  const inputs = [...modules.keys()];
  if (format === "cjs") {
    // The wasm is read only when it is needed, which with the addon is never.
    modules.set("inlined", readFileSync(source("generated/inline"), "utf8"));
    inputs.push("inlined");
    const lazy = 'export const inlined = () => require("./inlined.cjs").inlined();';
    modules.set(source("generated/inline"), lazy);
  }
  return build({
    input: Object.fromEntries(inputs.map((name) => [name, name])),
    platform: format === "cjs" ? "node" : "neutral",
    external: /^(node|cloudflare):/,
    // Plain assignments let the engine inline constructors, which field definitions prevent.
    transform: {
      target: "es2023",
      assumptions: { setPublicClassFields: true },
      typescript: { removeClassFieldsWithoutInitializer: true },
    },
    plugins: [
      {
        name: "entries",
        resolveId(id) {
          if (modules.has(id)) return id;
          if (id === "./inlined.cjs") return { id, external: true };
          const wasm = /\.wasm(\?module)?$/.exec(id);
          if (wasm) return { id: `./core${wasm[0]}`, external: true };
        },
        load: (id) => modules.get(id),
      },
    ],
    output: {
      format,
      dir: join(root, "dist", format),
      cleanDir: true,
      entryFileNames: `[name].${extension}`,
      chunkFileNames: `shared-[name].${extension}`,
      minifyInternalExports: false,
      // Editors read the documentation from the declarations; here it would only slow the parser.
      comments: { jsdoc: false },
      // The main API stays in one file: fewer files load sooner, and its calls stay direct.
      codeSplitting: { groups: [{ name: "api", test: (id) => join(id) === source("index") }] },
    },
  });
}

function source(name) {
  return join(root, "npm", `${name}.ts`);
}

function write(path, text) {
  const file = join(root, "dist", path);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}
