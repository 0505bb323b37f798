import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { mapLimit, mapSettled } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { OTHERS, PLAIN } from "../fixtures/checkpoint-1.mjs";
import { crawl } from "../fixtures/checkpoint-3.mjs";
import { failure, range } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const never = () => assert.fail("no call was due");
const named = (checkpoint, more) => ({ checkpoint, job: "job", key: ({ id }) => id, ...more });
const tickets = (...texts) => texts.map((text, id) => ({ id: `t${id}`, text }));

/** The ids of the items that a run calls its worker for. */
async function ran(items, options) {
  const ids = [];
  await mapLimit(items, 2, ({ id }) => ids.push(id), options);
  return ids;
}

/** A store of a user's, which keeps what `keep` takes from each result. */
function table(keep) {
  const rows = new Map();
  const write = (record) => void ("value" in record && rows.set(record.key, keep(record)));
  return { open: () => ({ read: async (key) => rows.get(key), write, close() {} }) };
}

const STORES = {
  "a file": (t) => fileCheckpoint(scratchPath(t)),
  "a table": () => table(({ value, stamp }) => ({ value, stamp })),
};

for (const [store, make] of Object.entries(STORES)) {
  test(`with ${store}, an array's changed item is an error before any call`, async (t) => {
    const options = named(make(t));
    await ran(tickets("a", "b"), options);
    const items = [{ id: "new" }, ...tickets("a", "changed")];
    const error = await failure(mapSettled(items, 1, never, options));
    assert.equal(error.code, "CHECKPOINT");
    assert.match(
      error.message,
      /item 2 has changed since the key "t1".*delete its record.*version/,
    );
    assert.ok(error.outcomes.every(({ reason }) => reason.code === "SKIPPED"));
    assert.deepEqual(await ran(tickets("a", "b", "c"), options), ["t2"]);
  });

  test(`with ${store}, a lazy source stops at its changed item, and keeps its work`, async (t) => {
    const options = named(make(t));
    await ran(tickets("a", "b"), options);
    const items = [{ id: "new" }, ...tickets("a", "changed", "c")];
    const error = await failure(mapSettled(items.values(), 1, () => "fresh", options));
    assert.match(error.message, /"t1"/);
    assert.deepEqual(
      error.outcomes.map(({ value }) => value),
      ["fresh", 1, undefined],
    );
    assert.deepEqual(await ran([{ id: "new" }], options), []);
  });

  test(`with ${store}, items run again when their version changes, and only then`, async (t) => {
    const checkpoint = make(t);
    const run = (version, ...texts) => ran(tickets(...texts), named(checkpoint, { version }));
    const byText = ({ text }) => text;
    assert.deepEqual(await run(undefined, "a", "b"), ["t0", "t1"]);
    assert.deepEqual(await run("1", "a", "b"), ["t0", "t1"]);
    assert.deepEqual(await run("1", "a", "changed"), []);
    assert.deepEqual(await run("2", "a", "b"), ["t0", "t1"]);
    assert.deepEqual(await run(byText, "2", "b"), ["t1"]);
    assert.deepEqual(await run(byText, "1", "b"), ["t0"]);
    assert.deepEqual(await run(undefined, "a", "b"), ["t0", "t1"]);
    assert.deepEqual(await run(undefined, "a", "b"), []);
  });
}

test("a store that keeps only values resumes, but under a version runs its items again", async () => {
  const checkpoint = table(({ value }) => ({ value }));
  await ran(tickets("a"), named(checkpoint));
  assert.deepEqual(await ran(tickets("a", "b"), named(checkpoint)), ["t1"]);
  assert.deepEqual(await ran(tickets("a"), named(checkpoint, { version: "2" })), ["t0"]);
});

test("an item that fails under a new version is not given its old result", async (t) => {
  const checkpoint = fileCheckpoint(scratchPath(t));
  await ran(tickets("a"), named(checkpoint, { version: "1" }));
  await mapSettled(tickets("a"), 1, never, named(checkpoint, { version: "2" }));
  assert.deepEqual(await Array.fromAsync(checkpoint.results()), []);
  assert.equal((await checkpoint.deadLetters())[0].key, "t0");
  assert.deepEqual(await ran(tickets("a"), named(checkpoint, { version: "2" })), ["t0"]);
});

test("an item may be corrected after it failed, or after its line is deleted", async (t) => {
  const path = scratchPath(t);
  const options = named(fileCheckpoint(path));
  await mapSettled(tickets("bad"), 1, never, options);
  assert.deepEqual(await ran(tickets("good"), options), ["t0"]);
  writeFileSync(path, readFileSync(path, "utf8").replace(/.*"value".*\n/, ""));
  assert.deepEqual(await ran(tickets("better"), options), ["t0"]);
});

test("a version that is no string or number is a TypeError, before any call", async (t) => {
  for (const version of [2, ({ missing }) => missing]) {
    const options = named(fileCheckpoint(scratchPath(t)), { version });
    await assert.rejects(mapLimit(tickets("a"), 1, never, options), /TypeError: .*version/);
  }
});

test("what workers do to an array's items is no change", async (t) => {
  const options = named(fileCheckpoint(scratchPath(t)));
  const fresh = (tally = { count: 0 }) => range(20).map((id) => ({ id, tally }));
  await mapLimit(fresh(), 1, ({ tally }) => tally.count++, options);
  assert.deepEqual(await ran(fresh(), options), []);
});

class Client {
  calls = Math.random();
  fetch = () => {};
}
class Doc {
  constructor(text) {
    this.text = text;
  }
}
class Sealed {
  #text;
  id = 1;
  constructor(text) {
    this.#text = text;
  }
  get text() {
    return this.#text;
  }
  get result() {
    throw new Error(this.#text);
  }
  get age() {
    return Math.random();
  }
}
/** As an ORM's row, whose relations lead back to it. */
function related(text, others = 0) {
  const [doc, author] = [new Doc(text), new Doc("Ann")];
  author.docs = [doc, ...range(others).map((id) => Object.assign(new Doc(id), { author }))];
  return Object.assign(doc, { author });
}
const busy = () => Object.assign(new EventEmitter(), { sent: Math.random() });
function loop() {
  const nodes = range(40).map(() => ({}));
  for (const node of nodes) node.all = [...nodes];
  return nodes;
}
const lastByte = (byte) => Buffer.alloc(20_000).fill(byte, 19_999);

async function counts(t, before, after) {
  const options = named(fileCheckpoint(scratchPath(t)));
  await ran([{ id: 1, data: before }], options);
  return ran([{ id: 1, data: after }], options).then(
    (ids) => (ids.length === 0 ? "unchanged" : "new"),
    ({ message }) => (/has changed/.test(message) ? "changed" : message),
  );
}

for (const [name, before, after] of [
  ["fields in another order", { a: 1, b: [{ c: 2, d: 3 }] }, { b: [{ d: 3, c: 2 }], a: 1 }],
  ["a field that is undefined", { a: undefined }, {}],
  ["a Set in another order", new Set([1, 2]), new Set([2, 1])],
  [
    "data from a sandbox",
    { a: new Map([[1, [2]]]) },
    runInNewContext("({ a: new Map([[1, [2]]]) })"),
  ],
  ["another client or function", [new Client(), () => 1], [new Client(), () => 2]],
  ["a graph with cycles", loop(), loop()],
  ["an equal instance", new Doc(new Sealed("a")), new Doc(new Sealed("a"))],
  ["an emitter's state", busy(), busy()],
  ["a row with more siblings", related("a"), related("a", 3)],
]) {
  test(`${name} is no change`, async (t) => {
    assert.equal(await counts(t, before, after), "unchanged");
  });
}

for (const [name, before, after] of [
  ["a list in another order", [1, 2], [2, 1]],
  ["a number that became text", 1, "1"],
  ["text that moved between fields", ["a,b", "c"], ["a", "b,c"]],
  ["null for NaN", Number.NaN, null],
  ["another BigInt", 1n, 2n],
  ["another Date", new Date(1), new Date(2)],
  ["another URL", new URL("http://a.invalid"), new URL("http://b.invalid")],
  ["another value in a Map", new Map([[1, 2]]), new Map([[1, 3]])],
  ["another last byte", lastByte(1), lastByte(2)],
  ["other data beside a client", [new Client(), 1], [new Client(), 2]],
  ["a field of a nested instance", new Doc("a"), new Doc("b")],
  ...[
    ["five instances deep", (text) => range(5).reduce((inner) => new Doc([inner]), text)],
    ["in an instance in a Map", (text) => new Map([[1, new Doc(text)]])],
    ["in a private field with a getter", (text) => new Sealed(text)],
    ["in a row with relations", related],
    ["in a list of such rows", (text) => [related(text)]],
    ["in Headers", (text) => new Headers({ text })],
    ["in URLSearchParams", (text) => new URLSearchParams({ text })],
  ].map(([where, make]) => [`other text ${where}`, make("a"), make("b")]),
]) {
  test(`${name} is a change`, async (t) => {
    assert.equal(await counts(t, before, after), "changed");
  });
}

class Row {
  constructor(id, text) {
    Object.assign(this, { id, text, client: new Client() });
  }
}
const cyclic = (id, text, item = { id, text }) => Object.assign(item, { parent: { item } });

for (const [name, make] of [
  ["an instance", (id, text) => new Row(id, text)],
  ["cyclic", cyclic],
]) {
  test(`a change is seen in the fields of an item that is ${name}`, async () => {
    const options = named(table((record) => record));
    assert.deepEqual(
      [await ran([make(1, "a")], options), await ran([make(1, "a")], options)],
      [[1], []],
    );
    await assert.rejects(ran([make(1, "b")], options), /item 0 has changed/);
    const earlier = named(table(({ value }) => ({ value, stamp: "1525481323248283" })));
    assert.deepEqual(
      [await ran([make(1, "a")], earlier), await ran([make(1, "a")], earlier)],
      [[1], []],
    );
  });
}

test("a stamp of 0.1.0, which saw no nested instance, still stands for its item", async () => {
  const options = named(table(({ value }) => ({ value, stamp: "3290291564752864" })));
  const run = (title) => ran([{ id: 1, title, doc: new Doc("a") }], options);
  assert.deepEqual([await run("a"), await run("a")], [[1], []]);
  await assert.rejects(run("b"), /item 0 has changed/);
});

test("stamps never change between releases", async () => {
  const stamps = [];
  const store = () => table(({ stamp }) => stamps.push(stamp));
  const item = { id: "é", data: [1.5, null, new Date(0), new Set([true]), /a/g, Buffer.of(255)] };
  await ran([item], named(store()));
  await ran([item], named(store(), { version: "1" }));
  assert.deepEqual(stamps, ["1718380276290717", "v8114190953871290"]);
});

function released(t, format = 1) {
  const path = scratchPath(t);
  copyFileSync(new URL(`../fixtures/checkpoint-${format}.jsonl`, import.meta.url), path);
  return path;
}

test("a file that 0.1.0 wrote resumes whole", async (t) => {
  const path = released(t);
  const before = readFileSync(path, "utf8");
  const checkpoint = fileCheckpoint(path);
  const itemsOf = (values) => Object.keys(values).map((id) => ({ id }));
  const plain = await mapLimit(itemsOf(PLAIN), 4, never, named(checkpoint));
  assert.deepEqual(plain, Object.values(PLAIN));

  const [date, hidden, result, blob] = await mapLimit(itemsOf(OTHERS), 4, never, named(checkpoint));
  assert.deepEqual(
    [date.getTime(), hidden._request_id, result.text, `${result.response.error}`],
    [Number.NaN, "req_1", "hi", "RangeError: not found"],
  );
  assert.throws(() => hidden.lastResponse, /was not kept/);
  assert.equal(blob.transformToString(), "hi");

  const [letter, ...others] = await checkpoint.deadLetters();
  assert.deepEqual(
    [letter.key, letter.failure.error.cause.message, others],
    ["failed", "deep", []],
  );
  assert.deepEqual(await ran([{ id: "failed" }], named(checkpoint)), ["failed"]);
  assert.ok(readFileSync(path, "utf8").startsWith(before.replace('"version":1', '"version":2')));
});

test("under a version, its records run again, as nothing says what made them", async (t) => {
  const checkpoint = fileCheckpoint(released(t));
  const run = (version) => ran([{ id: "date" }], named(checkpoint, { version }));
  assert.deepEqual([await run("1"), await run("1"), await run("2")], [["date"], [], ["date"]]);
});

const versionOf = (path) => JSON.parse(readFileSync(path, "utf8").split("\n")[0]).version;

test("a header gives the version of the file's newest kind of record", async (t) => {
  const path = released(t);
  const checkpoint = fileCheckpoint(path);
  await ran([{ id: "date" }], named(checkpoint));
  assert.equal(versionOf(path), 1);
  await ran(tickets("a"), named(checkpoint));
  assert.equal(versionOf(path), 2);
  const opened = await checkpoint.open("job");
  opened.write({ key: "paceline:budget:[]", part: "budget", value: 1 });
  await opened.close();
  assert.equal(versionOf(path), 3);
  assert.deepEqual(await ran(tickets("a"), named(checkpoint)), []);
});

test("a file of format 2 resumes whole, even under the header of format 1", async (t) => {
  const path = released(t, 2);
  const checkpoint = fileCheckpoint(path);
  for (const header of ['"version":2', '"version":1']) {
    writeFileSync(path, readFileSync(path, "utf8").replace('"version":2', header));
    assert.deepEqual(await mapLimit(tickets("a"), 1, never, named(checkpoint)), ["A"]);
    const versioned = named(checkpoint, { version: "2" });
    const values = await mapLimit([{ id: "redone" }, { id: "old" }], 1, never, versioned);
    assert.deepEqual(values, ["second", "unstamped"]);
    assert.equal((await checkpoint.deadLetters())[0].key, "t1");
    assert.equal(versionOf(path), 2);
  }
});

test("a file of format 3 resumes whole, with its steps, packs, added items and spending", async (t) => {
  const [checkpoint, steps] = [fileCheckpoint(released(t, 3)), []];
  const keysOf = (letters) => letters.map(({ key }) => key);
  assert.deepEqual(keysOf(await checkpoint.deadLetters()), ["b", "c", "e"]);
  let spent;
  const onProgress = (progress) => (spent = progress.spent);
  const outcomes = await crawl(checkpoint, (name, ids) => void steps.push(`${name} ${ids}`), {
    onProgress,
  });
  assert.deepEqual(steps, ["save b,c", "save e"]);
  assert.deepEqual(
    outcomes.map(({ value }) => value),
    ["B", "C", "A", "D", "E"],
  );
  assert.deepEqual(outcomes[3].item, { id: "d", found: new Date(0) });
  assert.deepEqual([outcomes[3].usage.inputTokens, spent], [90, 500]);
  assert.deepEqual(await checkpoint.deadLetters(), []);
});

for (const [name, rearrange, line] of [
  ["sorted", (lines) => lines.sort(), 301],
  ["given a title", (lines) => ["Results of Monday", ...lines], 2],
]) {
  test(`a file that was ${name} is refused for the place of its header`, async (t) => {
    const path = scratchPath(t);
    const options = named(fileCheckpoint(path));
    await ran(tickets(...range(300)), options);
    const text = rearrange(readFileSync(path, "utf8").trim().split("\n")).join("\n");
    writeFileSync(path, text);
    await assert.rejects(ran(tickets("a"), options), new RegExp(`header on line ${line}\\. Move`));
    assert.equal(readFileSync(path, "utf8"), text);
  });
}
