import assert from "node:assert/strict";
import { test } from "node:test";
import { output } from "./tools.mjs";

test("under a limit and in an outage, the demo's Promise.all loses items and mapLimit none", async () => {
  const [, ...scenes] = (await output(["demo.mjs"])).split("calls to a local vendor");
  assert.equal(scenes.length, 2);
  for (const scene of scenes) {
    const rows = scene.matchAll(/^ +(\S.*?) +(\d+) +(\d+) +(\d+) +[\d.]+ s$/gm);
    const table = Object.fromEntries(
      Array.from(rows, ([, name, peak, , lost]) => [name, { peak: +peak, lost: +lost }]),
    );
    assert.ok(table["Promise.all"].peak > 8 && table["Promise.all"].lost > 0);
    assert.deepEqual(table["mapLimit, native"], { peak: 8, lost: 0 });
    assert.deepEqual(table["mapLimit, wasm"], { peak: 8, lost: 0 });
  }
});
