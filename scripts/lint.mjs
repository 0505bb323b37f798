// Needs a build, for the generated glue that the TypeScript source imports.
import { needActionlint, needPackages, needRust } from "./setup.mjs";
import { run, tool } from "./shell.mjs";

needPackages(".");
needRust();
needActionlint();
tool("@biomejs/biome/bin/biome", ["ci", "--error-on-warnings"]);
tool("typescript/bin/tsc", []);
run("cargo", ["fmt", "--all", "--check"]);
run("cargo", ["clippy", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"]);
run("actionlint", []);
