// --quick: an incremental, lightly optimised core, and no declarations.
// --js: keeps the core that was last built, and makes no declarations.
import { parseArgs } from "node:util";
import { buildAddon, buildWasm } from "./build-core.mjs";
import { linkSelf, needPackages, needRust } from "./setup.mjs";

const { values } = parseArgs({ options: { quick: { type: "boolean" }, js: { type: "boolean" } } });

needPackages(".");
linkSelf();
if (!values.js) {
  needRust();
  buildAddon(values);
  buildWasm(values);
}
// Imported late, because the bundler may only just have been installed.
const { buildJs, buildTypes } = await import("./build-js.mjs");
await buildJs();
if (!values.js && !values.quick) buildTypes();
