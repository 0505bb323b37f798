import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { root } from "./shell.mjs";

/**
 * Runs `make`, unless it last ran with the same `settings` and `inputs`, and its `outputs` are as it
 * left them. Paths are files or folders under the root. Contents count and not dates, which a
 * checkout changes.
 */
export async function unlessUnchanged(name, { inputs, outputs, settings = "" }, make) {
  const stamp = join(root, "node_modules/.cache/paceline", name);
  // Read first, so that an edit made during the build is not taken for built.
  const before = settings + digestOf(inputs);
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === before + digestOf(outputs)) return;
  await make();
  mkdirSync(dirname(stamp), { recursive: true });
  writeFileSync(stamp, before + digestOf(outputs));
}

function digestOf(paths) {
  const hash = createHash("sha256");
  for (const file of paths.flatMap(filesOf))
    hash.update(file).update(readFileSync(join(root, file)));
  return hash.digest("hex");
}

function filesOf(path) {
  const stats = statSync(join(root, path), { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats ? [path] : [];
  return readdirSync(join(root, path))
    .sort()
    .flatMap((name) => filesOf(join(path, name)));
}
