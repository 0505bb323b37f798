import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { Readable } from "node:stream";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { fileCheckpoint } from "paceline/node";
import { roundTrip, scratchPath } from "../support/scratch.mjs";

const twice = { list: [1] };

for (const [name, value] of Object.entries({
  undefined: undefined,
  null: null,
  "awkward text": ["", "\r\n\u2028\0", "\uFEFF", "\ud800", "😀"],
  "numbers JSON lacks": [Number.NaN, -0, Infinity, -Infinity, 2n ** 80n],
  "an undefined property": { a: undefined, b: [undefined] },
  "a Date, URL and RegExp": [new Date(1e12), new URL("https://example.com/?q"), /a\/b/giu],
  "a Map of Sets": new Map([[{ id: 1 }, new Set([1n, new Date(0)])]]),
  bytes: [Buffer.from("abc"), Float32Array.of(1, 2.5, 3).subarray(1), new ArrayBuffer(2)],
  "data that looks like a tag": { $: "Date", value: { $: "undefined" } },
  "a key named __proto__": JSON.parse('{"__proto__":{"a":1},"constructor":2,"toJSON":3}'),
  "an object without a prototype": Object.assign(Object.create(null), { a: 1 }),
  "one object in three places": { 2: twice, 1: new Map([[twice, twice.list]]) },
})) {
  test(`${name} comes back the same`, async (t) => {
    assert.deepEqual(await roundTrip(t, value), value);
  });
}

test("an invalid Date stays one", async (t) => {
  assert.equal((await roundTrip(t, new Date(Number.NaN))).getTime(), Number.NaN);
});

test("an object that appears twice comes back as one object", async (t) => {
  const [first, second] = await roundTrip(t, [twice, twice]);
  assert.equal(first, second);
});

test("values made in a test runner's sandbox are stored", async (t) => {
  const value = runInNewContext("({ list: [new Date(0), new Map([[1, 2]])] })");
  assert.deepEqual(await roundTrip(t, value), { list: [new Date(0), new Map([[1, 2]])] });
});

test("a hidden property stays hidden, and a hidden connection says it is gone", async (t) => {
  const value = Object.defineProperties(
    { id: 1 },
    { _request_id: { value: "req_1" }, lastResponse: { value: Readable.from([]) } },
  );
  const restored = await roundTrip(t, value);
  assert.deepEqual(restored, { id: 1 });
  assert.equal(restored._request_id, "req_1");
  assert.throws(() => restored.lastResponse, /lastResponse was not kept in the checkpoint/);
});

class Money {
  cents = 1;
}
const loop = { next: {} };
loop.next.next = loop;
const deep = Array.from({ length: 100_000 }).reduce((inner) => [inner], []);

for (const [name, value, message] of [
  ["a Response", new Response("x"), /value is an instance of Response/],
  ["an instance of a class", { rows: [new Money()] }, /value\.rows\[0\] is an instance of Money/],
  ["a subclass of Map", new (class Cache extends Map {})(), /instance of Cache/],
  ["an inherited property", Object.create({ a: 1 }), /instance of a class/],
  ["an Error", { "the error": new RangeError("x") }, /\["the error"\] is an instance of Range/],
  ["a promise", { later: Promise.resolve() }, /value\.later is an instance of Promise/],
  ["a function", { toJSON() {} }, /value\.toJSON is a function/],
  ["a symbol", [Symbol("s")], /value\[0\] is a symbol/],
  ["a symbol key", { [Symbol("s")]: 1 }, /the key Symbol\(s\)/],
  ["an array with holes", new Array(2), /holes/],
  ["an array with names", "a".match(/a/), /named properties/],
  ["a Date with extras", Object.assign(new Date(), { zone: 1 }), /Date with properties/],
  ["a cycle", loop, /value\.next\.next is a circular reference/],
  ["bottomless nesting", deep, /nested more than 500 deep/],
]) {
  test(`${name} is refused, with its place in the value`, async (t) => {
    await assert.rejects(roundTrip(t, value), message);
  });
}

test("every spelling of format version 1 stays readable", async (t) => {
  const path = scratchPath(t);
  const spellings = [
    ['{"$":"undefined"}', undefined],
    ['{"$":"number","value":"-0"}', -0],
    ['{"$":"bigint","value":"12"}', 12n],
    ['{"$":"URL","value":"https://example.com/"}', new URL("https://example.com/")],
    ['{"$":"Date","value":"1970-01-01T00:00:00.001Z"}', new Date(1)],
    ['{"$":"RegExp","source":"a","flags":"g"}', /a/g],
    ['{"$":"Map","value":[[1,{"$":"Set","value":[2]}]]}', new Map([[1, new Set([2])]])],
    ['{"$":"bytes","type":"Uint8Array","base64":"AQI="}', Uint8Array.of(1, 2)],
    ['{"$":"Error","name":"Error","message":"m"}', new Error("m")],
    ['{"$":"object","value":{"$":1},"hidden":{"h":2},"lost":{"l":"why"}}', { $: 1 }],
    ['{"$":"object","value":{},"bare":true}', Object.create(null)],
    ['[{"$":"shared","id":0,"value":[1]},{"$":"ref","id":0}]', [[1], [1]]],
  ];
  const lines = spellings.map(([json], key) => `{"key":"${key}","value":${json}}\n`);
  writeFileSync(path, `{"paceline":"checkpoint","version":1,"job":"job"}\n${lines.join("")}`);
  const opened = await fileCheckpoint(path).open("job");
  const values = spellings.map((_, key) => opened.read(String(key)).value);
  await opened.close();
  assert.deepEqual(
    values,
    spellings.map(([, value]) => value),
  );
});
