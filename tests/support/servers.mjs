import { spawn } from "node:child_process";
import { once } from "node:events";
import { stripVTControlCharacters } from "node:util";

/** Keeps wrangler off the network. Hiding the banner is what turns off its update check. */
export const WRANGLER_OFFLINE = {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_HIDE_BANNER: "true",
  WRANGLER_NO_SKILLS_UPDATE_PROMPTS: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
};

/** Starts a Node program's server for the length of a test, and gives the address that it prints. */
export function devServer(t, args, { cwd, env }) {
  const child = spawn(process.execPath, args, { cwd, env: { ...process.env, ...env } });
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

/** Playwright's launch options for a Chromium that can reach loopback and nothing else. */
export const CHROMIUM_OFFLINE = {
  executablePath: process.env.CHROMIUM,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
};
