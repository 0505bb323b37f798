import assert from "node:assert/strict";
import { test } from "node:test";
import { Linter } from "eslint";
import { lint, rule } from "./tester.mjs";

const lines = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join("\n");

/** How often the rule reads a node's parent, which unlike a clock is the same on every run. */
function steps(code) {
  let count = 0;
  const counting = {
    create: () => ({
      "*:exit"(node) {
        const { parent } = node;
        const get = () => {
          count++;
          return parent;
        };
        Object.defineProperty(node, "parent", { get });
      },
    }),
  };
  const plugins = { test: { rules: { counting, rule } } };
  const messages = new Linter().verify(code, {
    plugins,
    rules: { "test/counting": "error", "test/rule": "error" },
  });
  assert.ok(messages.length > 0 && messages.every(({ ruleId }) => ruleId === "test/rule"));
  return count;
}

const FILES = {
  "a ring of functions that each fan out": (n) =>
    `${lines(n, (i) => `function f${i}(x) { return Promise.all(x.map(f${(i + 1) % (n + 1)})); }`)}
     function f${n}(x) { f0(x); return fetch(x); }`,
  "one list that is filled and awaited in many places": (n) =>
    `const all = [];
     ${lines(n, () => "for (const id of ids) all.push(fetch(id)); Promise.all(all);")}`,
  "a class of many methods": (n) =>
    `class A { ${lines(n, (i) => `m${i}(x) { this.x = x; return Promise.all(x.map((y) => this.client.get(y))); }`)} }`,
};

for (const [name, file] of Object.entries(FILES)) {
  test(`4 times the code is under 5 times the work: ${name}`, () => {
    assert.ok(steps(file(400)) < 5 * steps(file(100)));
  });
}

test("a request is found through 5,000 functions", () => {
  const chain = lines(5000, (i) => `const f${i} = (x) => f${i + 1}(x);`);
  assert.equal(lint(`${chain} const f5000 = (x) => fetch(x); Promise.all(ids.map(f0));`).length, 1);
});

test("5,000 aliases in a row do not overflow the stack", () => {
  const chain = lines(5000, (i) => `const a${i + 1} = a${i};`);
  assert.equal(lint(`${chain} Promise.all(a5000.map((x) => fetch(a5000(x))));`).length, 1);
});
