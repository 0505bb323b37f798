import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "rolldown";
import { openPage } from "./tools.mjs";

test("in Chromium, fake time waits for bodies to be read, and matches Node's", async (t) => {
  const input = join(import.meta.dirname, "troubled-batch.mjs");
  const { output } = await build({
    input,
    platform: "browser",
    output: { format: "iife", name: "batch" },
    write: false,
  });
  const page = await openPage(t);
  await page.addScriptTag({ content: output[0].code });

  const inNode = await (await import("./troubled-batch.mjs")).trace();
  assert.equal(inNode.filter(({ status }) => status === 200).length, 20);
  assert.deepEqual(await page.evaluate("batch.trace()"), inNode);
});
