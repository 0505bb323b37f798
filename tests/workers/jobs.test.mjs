import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { scriptedServer } from "../support/scripted-server.mjs";
import { serveWorkers } from "../support/workerd.mjs";

const EXPECTED = {
  steps: [["ok", "ok"], 2],
  add: [1, 2, 3, 4, 5, 6, 7],
  packs: [0, 1, 2, 3, 4, "failed", 6, 7, 8, 9],
};

for (const flags of ["", '"nodejs_compat"']) {
  test(`requests share a limiter for steps, added items and packs, with the flags [${flags}]`, async (t) => {
    const { url } = await scriptedServer(t, { body: "ok" });
    const script = join(import.meta.dirname, "jobs-worker.mjs");
    const isolates = { get: `compatibilityFlags = [${flags}]` };
    const { get } = await serveWorkers(t, { script, isolates, vendorUrl: url });
    const names = [...Object.keys(EXPECTED), ...Object.keys(EXPECTED)];
    const results = await Promise.all(names.map((name) => get(`/${name}`)));
    assert.deepEqual(
      results,
      names.map((name) => EXPECTED[name]),
    );
  });
}
