import { needModernNode, needPackages } from "./setup.mjs";
import { run } from "./shell.mjs";

needModernNode();
run("node", ["scripts/build.mjs"]);
needPackages("bench");
run("node", ["bench/run.mjs", ...process.argv.slice(2)]);
