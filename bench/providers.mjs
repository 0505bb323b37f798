// The simulator is in Rust, beside the core's tests.
import { needRust } from "../scripts/setup.mjs";
import { run } from "../scripts/shell.mjs";

needRust();
run("cargo", ["bench", "--quiet", "--package", "paceline-core", "--bench", "providers"]);
