import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify, stripVTControlCharacters } from "node:util";
import { chromium } from "playwright-core";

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

/** Starts a development server for the length of a test, and gives the address that it prints. */
export function devServer(t, args, env) {
  const child = spawn(process.execPath, args, { cwd: examples, env: { ...process.env, ...env } });
  const exited = once(child, "exit");
  t.after(() => {
    child.kill();
    return exited;
  });
  return new Promise((resolve, reject) => {
    let printed = "";
    const read = (chunk) => {
      printed += stripVTControlCharacters(String(chunk));
      const url = /(?:Ready on|Local:)\s+(http:\/\/127\.0\.0\.1:\d+)\D/.exec(printed)?.[1];
      if (url) resolve(url);
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    exited.then(() => reject(new Error(`The server stopped:\n${printed}`)));
  });
}

/** A page in a browser that can reach only loopback. */
export async function openPage(t) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1240, height: 820 } });
  page.setDefaultTimeout(120_000);
  return page;
}
