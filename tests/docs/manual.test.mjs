import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { root } from "../../scripts/shell.mjs";

const read = (path) => readFileSync(join(root, path), "utf8").replaceAll("\r\n", "\n");
const firstBlock = (path) => /```ts\n([\s\S]*?)```/.exec(read(path))[1];

test("the manual has at most 22,000 words", (t) => {
  const pages = globSync(["README.md", "CHANGELOG.md", "docs/*.md"], { cwd: root });
  const words = pages.flatMap((page) => read(page).match(/\S*\w\S*/g)).length;
  t.diagnostic(`${words} words`);
  assert.ok(words <= 22_000, `${words} words`);
});

test("the testing guide's test passes", () => {
  const { NODE_TEST_CONTEXT, ...env } = process.env;
  const options = { cwd: root, env, input: firstBlock("docs/testing.md"), encoding: "utf8" };
  const { status, stdout } = spawnSync(process.execPath, ["--input-type=module"], options);
  assert.equal(status, 0, stdout);
  assert.match(stdout, /pass 1/);
});

test("the metrics recipe is the code that the example's test runs", () => {
  const body = (code) => code.slice(code.indexOf("export function"));
  assert.equal(
    body(firstBlock("docs/watching.md")),
    body(read("examples/opentelemetry/instrument.ts")),
  );
});

test("the reference names every error code and warning", () => {
  const codes = `${read("npm/api/errors.ts")}${read("npm/api/events.ts")}`.match(
    /(?<=\| ")[A-Z_]+(?=")/g,
  );
  const reference = read("docs/reference.md");
  assert.ok(codes.length > 20);
  assert.deepEqual(
    codes.filter((code) => !reference.includes(`\`${code}\``)),
    [],
  );
});
