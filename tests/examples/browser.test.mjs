import assert from "node:assert/strict";
import { test } from "node:test";
import { devServer } from "../support/servers.mjs";
import { bin, examples, openPage } from "./tools.mjs";

test("in the browser's race, Promise.all loses items and paceline loses none", async (t) => {
  const args = [bin("vite/bin/vite.js"), "browser", "--host", "127.0.0.1", "--port", "0"];
  const url = await devServer(t, args, { cwd: examples });
  const page = await openPage(t);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));

  async function finish(lane) {
    await page.waitForSelector(`${lane}[aria-busy=false]`);
    const texts = await page.locator(`${lane} dd`).allTextContents();
    const [delivered, lost, refused, peak] = texts.map(Number);
    return { delivered, lost, refused, peak };
  }

  await page.goto(url);
  const [all, paced] = [await finish("#all"), await finish("#paceline")];
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
  assert.deepEqual([all.peak, all.delivered + all.lost], [240, 240]);
  assert.deepEqual([paced.peak, paced.delivered, paced.lost], [16, 240, 0]);
  assert.ok(paced.refused < all.refused / 2);
  const bars = await page.locator("#all path.refused").boundingBox();
  assert.ok(bars.height > 20, "the 429s are drawn");

  // A limit so low that no machine is slow enough to keep within it by accident.
  await page.fill("[name=rate]", "5");
  await page.click("button");
  assert.ok((await finish("#all")).lost > 0);

  // This race interrupts paceline's side of the last.
  await page.fill("[name=rate]", "40");
  await page.fill("[name=items]", "20");
  await page.fill("[name=cap]", "3");
  await page.click("button");
  assert.deepEqual(await finish("#paceline"), { delivered: 20, lost: 0, refused: 0, peak: 3 });
  assert.deepEqual(errors, []);
});
