import { spawnSync } from "node:child_process";
import { dirname } from "node:path";

export const root = dirname(import.meta.dirname);

/** Runs a command in view, and ends this process with its status if it fails. */
export function run(command, args, options) {
  const { status, error } = spawn(command, args, { stdio: "inherit", ...options });
  if (status === 0) return;
  console.error(`Failed: ${command} ${args.join(" ")}${error ? ` (${error.message})` : ""}`);
  process.exit(status ?? 1);
}

/** What a command prints, or `undefined` if it is missing or fails. */
export function ask(command, args) {
  const { status, stdout } = spawn(command, args, { encoding: "utf8" });
  return status === 0 ? stdout.trim() : undefined;
}

/** Runs a program of one of the root's development dependencies. */
export function tool(name, args) {
  run("npm", ["exec", "--no", "--", name, ...args]);
}

function spawn(command, args, options) {
  // On Windows npm is a batch file, which only a shell can start.
  const shell = process.platform === "win32" && command === "npm";
  return spawnSync(command, args, { cwd: root, shell, ...options });
}
