import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import * as esbuild from "esbuild";
import { chromium } from "playwright-core";
import webpack from "webpack";
import { CHROMIUM_OFFLINE, devServer, WRANGLER_OFFLINE } from "../support/servers.mjs";
import { emptyFolder, environment, expected, install, output, pack, tool } from "./project.mjs";

const project = await install((await pack()).tarball, ["next", "react", "react-dom"]);
const browser = await chromium.launch(CHROMIUM_OFFLINE);
after(() => browser.close());

const LOOPBACK = ["--host", "127.0.0.1", "--port", "0"];

function serve(t, args, env) {
  return devServer(t, args, { cwd: project.path(), env: { ...environment, ...env } });
}

async function reportOfPage(url) {
  const page = await browser.newPage();
  const failed = new Promise((_, reject) => page.once("pageerror", reject));
  try {
    await page.goto(url, { timeout: 0 });
    const text = page.textContent("output", { timeout: 120_000 });
    return JSON.parse(await Promise.race([text, failed]));
  } finally {
    // Next.js does not stop while a browser keeps a connection open.
    await page.close();
  }
}

async function reportOfRoute(url) {
  return (await fetch(url)).json();
}

/** Serves a page whose only script is `file`, under a Content Security Policy. */
async function reportOfScript(t, file, policy) {
  const script = await readFile(file);
  const server = createServer(({ url }, response) => {
    const isPage = url === "/";
    response.setHeader("content-security-policy", policy);
    response.setHeader("content-type", isPage ? "text/html" : "text/javascript");
    response.end(isPage ? '<!doctype html><script defer src="/main.js"></script>' : script);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return reportOfPage(`http://127.0.0.1:${server.address().port}/`);
}

async function packWithWebpack(entry, target) {
  const path = await emptyFolder();
  const config = { mode: "production", context: project.path(), entry, target, output: { path } };
  const stats = await promisify(webpack)({ ...config, performance: false });
  assert.deepEqual([...stats.compilation.errors, ...stats.compilation.warnings], []);
  return join(path, "main.js");
}

test("Chromium runs a page from Vite's development server", async (t) => {
  const url = await serve(t, [tool("vite/bin/vite.js"), ...LOOPBACK]);
  assert.deepEqual(await reportOfPage(url), expected("wasm"));
});

test("Chromium runs a page built by Vite", async (t) => {
  await project.run("node", [tool("vite/bin/vite.js"), "build"]);
  const url = await serve(t, [tool("vite/bin/vite.js"), "preview", ...LOOPBACK]);
  assert.deepEqual(await reportOfPage(url), expected("wasm"));
});

test("Chromium runs a webpack bundle, or names what the page's policy has to allow", async (t) => {
  const bundle = await packWithWebpack("./page.mjs", "web");
  const allowed = await reportOfScript(t, bundle, "script-src 'self' 'wasm-unsafe-eval'");
  assert.deepEqual(allowed, expected("wasm"));
  const { error } = await reportOfScript(t, bundle, "script-src 'self'");
  assert.match(error, /add 'wasm-unsafe-eval' to script-src/);
});

test("a webpack bundle for Node runs far from node_modules", async () => {
  const bundle = await packWithWebpack("./import.mjs", "node");
  assert.deepEqual(
    JSON.parse(await output(join(bundle, ".."), "node", [bundle])),
    expected("wasm"),
  );
});

for (const [format, extension] of [
  ["esm", "mjs"],
  ["cjs", "cjs"],
]) {
  test(`an esbuild bundle for Node, as ${format}, runs far from node_modules`, async () => {
    const folder = await emptyFolder();
    const outfile = join(folder, `main.${extension}`);
    const contents = 'import "./import.mjs"; export * from "paceline/node";';
    const stdin = { contents, resolveDir: project.path() };
    const options = { stdin, bundle: true, platform: "node", format, outfile };
    assert.deepEqual((await esbuild.build(options)).warnings, []);
    assert.deepEqual(JSON.parse(await output(folder, "node", [outfile])), expected("wasm"));
  });
}

for (const flag of ["nodejs_compat", "no_nodejs_compat"]) {
  test(`workerd runs a Worker bundled by wrangler, with ${flag}`, async (t) => {
    const config = { main: "worker.mjs", compatibility_date: "2026-12-01" };
    const named = { ...config, name: "consumer", compatibility_flags: [flag] };
    await writeFile(project.path("wrangler.json"), JSON.stringify(named));
    const ports = ["--ip", "127.0.0.1", "--port", "0", "--inspector-port", "0"];
    const env = { ...WRANGLER_OFFLINE, XDG_CONFIG_HOME: project.path(".config") };
    const url = await serve(t, [tool("wrangler/wrangler-dist/cli.js"), "dev", ...ports], env);
    assert.deepEqual(await reportOfRoute(url), expected("wasm"));
  });
}

test("Next.js runs a Node route, an edge route and a client component", async (t) => {
  const next = tool("next/dist/bin/next");
  await project.run("node", [next, "build"]);
  const url = await serve(t, [next, "start", "--hostname", "127.0.0.1", "--port", "0"]);
  assert.deepEqual(await reportOfRoute(`${url}/node`), expected("wasm"));
  assert.deepEqual(await reportOfRoute(`${url}/edge`), expected("wasm"));
  assert.deepEqual(await reportOfRoute(`${url}/edge-context`), ["a", "b", "c"]);
  assert.deepEqual(await reportOfPage(`${url}/client`), expected("wasm"));
});
