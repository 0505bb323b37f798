import { execFile } from "node:child_process";
import { cp, mkdtemp, realpath, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";

export const checkout = join(import.meta.dirname, "../..");

/** A file of one of the tools that this suite installs. */
export const tool = (path) => join(import.meta.dirname, "../node_modules", path);

/** What project/throttled.mjs reports when all is well. */
export function expected(backend) {
  return { backend, paths: "/a/b/c/d/e/f/g/h/i/j/k/l", peak: 3, sent: 13 };
}

/** The tools run as they would for a user, except that none of them calls home. */
export const environment = {
  ...process.env,
  PACELINE_BACKEND: undefined,
  NODE_TEST_CONTEXT: undefined,
  NO_COLOR: "1",
  DO_NOT_TRACK: "1",
  DENO_NO_UPDATE_CHECK: "1",
  NEXT_TELEMETRY_DISABLED: "1",
};

/** A folder outside the checkout, which is removed when the file's tests end. */
export async function emptyFolder() {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "paceline-")));
  after(() => rm(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** What a program prints. If it fails, so does this, with all that it printed. */
export async function output(cwd, command, args, env) {
  try {
    const options = { cwd, env: { ...environment, ...env } };
    return (await promisify(execFile)(command, args, options)).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

/** Packs the last build. */
export async function pack() {
  const folder = await emptyFolder();
  const args = ["pack", "--ignore-scripts", "--json", "--pack-destination", folder];
  // An array until npm 11, and an object since.
  const [{ filename, files }] = Object.values(JSON.parse(await output(checkout, "npm", args)));
  return { tarball: join(folder, filename), files: files.map(({ path }) => path) };
}

/** As a command and its first arguments. */
export const NPM = { "the npm on PATH": ["npm"], "npm 12": ["node", tool("npm/bin/npm-cli.js")] };

/** A copy of project/ with paceline installed from `source`, and the named tools linked in. */
export async function install(source, linked = [], [npm, ...first] = ["npm"]) {
  const folder = await emptyFolder();
  await cp(join(import.meta.dirname, "project"), folder, { recursive: true });
  await output(folder, npm, [...first, "install", "--no-audit", "--no-fund", source]);
  const path = (...parts) => join(folder, ...parts);
  for (const name of linked) await symlink(tool(name), path("node_modules", name), "junction");
  const run = (command, args, env) => output(folder, command, args, env);
  return { path, run, report: async (...call) => JSON.parse(await run(...call)) };
}
