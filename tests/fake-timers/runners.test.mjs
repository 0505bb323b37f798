import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import promises from "./promises.cjs";

const RUNNERS = {
  Jest: ["jest/bin/jest.js", "--rootDir=.", "--transform={}", "--testMatch", "**/jest.spec.cjs"],
  Vitest: ["vitest/vitest.mjs", "run", "vitest.spec.mjs"],
};

for (const [name, [entry, ...args]] of Object.entries(RUNNERS)) {
  test(`every promise holds on ${name}'s fake timers`, async () => {
    const command = [`../node_modules/${entry}`, "--testTimeout=60000", ...args];
    const options = { cwd: import.meta.dirname, env: { ...process.env, NO_COLOR: "1" } };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, command, options);
    assert.match(stdout + stderr, new RegExp(`Tests:? +${promises.length} passed`));
  });
}

const { setImmediate } = globalThis;
const settle = () => new Promise((resolve) => setImmediate(resolve));

for (const apis of [undefined, ["setTimeout"]]) {
  for (const [name, check] of promises) {
    test(`with node:test mocking ${apis ?? "all timers and Date"}, ${name}`, (t) => {
      t.mock.timers.enable({ apis });
      // Its tick() lets no promise settle between timers, so time has to move in steps.
      return check(async (ms) => {
        await settle();
        for (let left = ms; left > 0; left -= 100) {
          t.mock.timers.tick(Math.min(left, 100));
          await settle();
        }
      });
    });
  }
}
