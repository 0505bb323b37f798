import { createRequire } from "node:module";
import { PacelineError } from "paceline";
import { expect, test } from "vitest";
import { batch } from "./batch.mjs";

test("a throttled batch runs", async () => {
  expect(await batch()).toEqual(JSON.parse(process.env.EXPECTED));
});

test("import and require share one copy", () => {
  expect(createRequire(import.meta.url)("paceline").PacelineError).toBe(PacelineError);
});
