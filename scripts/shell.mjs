import { spawnSync } from "node:child_process";
import { dirname, join } from "node:path";

export const root = dirname(import.meta.dirname);

/** Runs a command in view, and says whether it succeeded. */
export function succeeds(command, args, options) {
  const { status, error } = spawn(command, args, { stdio: "inherit", ...options });
  if (error) console.error(error.message);
  return status === 0;
}

/** Runs a command in view, and ends this process if it fails. */
export function run(command, args, options) {
  if (succeeds(command, args, options)) return;
  console.error(`Failed: ${command} ${args.join(" ")}`);
  process.exit(1);
}

/** What a command prints, or `undefined` if it is missing or fails. */
export function ask(command, args) {
  const { status, stdout } = spawn(command, args, { encoding: "utf8" });
  return status === 0 ? stdout.trim() : undefined;
}

/** Runs a program of one of the root's development dependencies. */
export function tool(path, args) {
  run(process.execPath, [join(root, "node_modules", path), ...args]);
}

function spawn(command, args, options) {
  // On Windows npm is a batch file, which only a shell can start.
  const shell = process.platform === "win32" && command === "npm";
  return spawnSync(command, args, { cwd: root, shell, ...options });
}
