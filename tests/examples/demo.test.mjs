import assert from "node:assert/strict";
import { test } from "node:test";
import { output } from "./tools.mjs";

test("the demo shows Promise.all losing items, and mapLimit none on either backend", async () => {
  const rows = (await output(["demo.mjs"])).matchAll(
    /^ +(\S.*?) +(\d+) +(\d+) +(\d+) +[\d.]+ s$/gm,
  );
  const table = Object.fromEntries(
    Array.from(rows, ([, name, peak, , lost]) => [name, { peak: +peak, lost: +lost }]),
  );
  assert.ok(table["Promise.all"].peak > 8 && table["Promise.all"].lost > 0);
  assert.deepEqual(table["mapLimit, native"], { peak: 8, lost: 0 });
  assert.deepEqual(table["mapLimit, wasm"], { peak: 8, lost: 0 });
});
