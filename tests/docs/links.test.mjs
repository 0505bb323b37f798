import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { root } from "../../scripts/shell.mjs";

const pages = globSync(["*.md", "docs/**/*.md", "examples/*.md"], { cwd: root });

const prose = (path) => readFileSync(path, "utf8").replace(/^ *```[\s\S]*?^ *```/gm, "");

/** As GitHub names a heading's anchor. */
function anchorsOf(path) {
  return Array.from(prose(path).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .trim()
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

/** Links to other sites are left alone, so that the suite needs no network. */
function deadLinks(path, text = prose(path)) {
  const links = Array.from(text.matchAll(/\]\((?!https?:)([^)\s]+)\)/g), ([, link]) => link);
  return links.filter((link) => {
    const [file, anchor] = link.split("#");
    const target = file ? join(dirname(path), file) : path;
    return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
}

test("every link between the pages leads to a file, and to a heading if it names one", () => {
  const dead = pages.flatMap((page) => deadLinks(join(root, page)).map((it) => `${page}: ${it}`));
  assert.deepEqual(dead, []);
});

test("a missing file and a missing heading are caught", () => {
  const text = "[a](LICENSE) [b](#paceline) [c](none.md) [d](README.md#none)";
  assert.deepEqual(deadLinks(join(root, "README.md"), text), ["none.md", "README.md#none"]);
});
