// The README's examples, as written, with a mock vendor in place of the global fetch.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { after, test } from "node:test";
import { mockVendor } from "paceline/testing";
import { httpError, range } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const page = readFileSync(new URL("../../README.md", import.meta.url), "utf8");
const [, longJob, jobs] = Array.from(page.matchAll(/```ts\n([\s\S]*?)```/g), ([, code]) => code);

/** Under node_modules, where imports resolve and nothing is tracked. */
const folder = new URL("../node_modules/.readme/", import.meta.url);
mkdirSync(folder, { recursive: true });
after(() => rmSync(folder, { recursive: true }));

function run(code, supplies) {
  globalThis.supplies = supplies;
  const declared = /^declare (?:const|function) (\w+).*$/gm;
  const file = new URL(`${randomUUID()}.mjs`, folder);
  writeFileSync(file, stripTypeScriptTypes(code.replace(declared, "const { $1 } = supplies;")));
  return import(file);
}

test("the long job outlasts a 429, a 500 and a broken answer, and a rerun sends nothing", async (t) => {
  const vendor = mockVendor({ faults: [{ status: 429, waitMs: 10 }, 500, { inBody: "cut" }] });
  t.mock.method(globalThis, "fetch", vendor.fetch);
  t.mock.method(process.stderr, "write", () => true);
  const log = t.mock.method(console, "log", () => {});
  process.env.OPENAI_API_KEY = "test-key";
  const code = longJob.replace('"summaries.jsonl"', JSON.stringify(scratchPath(t, "job.jsonl")));
  const tickets = range(20).map((id) => ({ id: `t-${id}`, text: `Ticket ${id}` }));

  await run(code, { tickets });
  const sent = vendor.count();
  await run(code, { tickets });
  assert.deepEqual([log.mock.callCount(), sent, vendor.count()], [40, 23, 23]);
});

test("a bad grade is asked for again, a crawl reads each page once, and a bad text fails alone", async (t) => {
  const site = mockVendor({ latency: 1 });
  t.mock.method(globalThis, "fetch", site.fetch);
  const [prompts, saved] = [[], []];
  const texts = range(12).map((id) => `text ${id}`);
  await run(jobs, {
    texts,
    async ask(prompt) {
      const isRepeat = prompts.includes(prompt);
      prompts.push(prompt);
      if (!prompt.startsWith("Grade")) return prompt;
      return prompt.endsWith("text 3") && !isRepeat ? "Four, I think." : "4";
    },
    linksIn: () => range(5).map((page) => `https://example.com/${page}`),
    embed: async (pack) => (pack.includes("text 7") ? Promise.reject(httpError(400)) : pack),
    save: async (pack) => void saved.push(...pack),
  });
  assert.deepEqual([prompts.length, site.count()], [25, 6]);
  assert.deepEqual(saved.sort(), texts.filter((text) => text !== "text 7").sort());
});
