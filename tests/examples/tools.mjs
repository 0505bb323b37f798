import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { chromium } from "playwright-core";
import { CHROMIUM_OFFLINE } from "../support/servers.mjs";

export const examples = join(import.meta.dirname, "../../examples");

/** The entry of one of the tools that the examples install. */
export const bin = (path) => join(examples, "node_modules", path);

/** What a Node program prints. Rejects if it fails. */
export async function output(args, env) {
  const options = { cwd: examples, env: { ...process.env, NO_COLOR: "1", ...env } };
  return (await promisify(execFile)(process.execPath, args, options)).stdout;
}

export async function scratchFolder(t) {
  const folder = await mkdtemp(join(tmpdir(), "paceline-"));
  t.after(() => rm(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** A page in a browser that can reach only loopback. */
export async function openPage(t) {
  const browser = await chromium.launch(CHROMIUM_OFFLINE);
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1240, height: 820 } });
  page.setDefaultTimeout(120_000);
  return page;
}
