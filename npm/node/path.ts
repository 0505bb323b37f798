import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { badValue } from "../api/options.ts";

/** Resolved now, so that a later change of folder has no effect. */
export function absolutePath(path: string | URL, of: "file" | "folder"): string {
  if (path instanceof URL) return fileURLToPath(path);
  if (typeof path === "string" && path !== "") return resolve(path);
  throw badValue("path", `a ${of}'s path or URL`, path);
}
