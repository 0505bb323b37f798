// Needs a build, for the generated glue that the TypeScript source imports.
import { needPackages, needRust } from "./setup.mjs";
import { run, tool } from "./shell.mjs";

needPackages(".");
needRust();
tool("biome", ["ci", "--error-on-warnings"]);
tool("tsc", []);
run("cargo", ["fmt", "--all", "--check"]);
run("cargo", ["clippy", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"]);
