import assert from "node:assert/strict";
import { test } from "node:test";
import { mapLimit } from "paceline";

const keysOf = (items, options) =>
  mapLimit(items, 1, (_item, _index, call) => call.idempotencyKey, { job: "charge", ...options });

test("without key, an item's idempotency key depends on its data and its place", async () => {
  const keys = await keysOf([
    { to: "a", cents: 5 },
    { to: "a", cents: 5 },
  ]);
  const [other] = await keysOf([{ to: "b", cents: 5 }]);
  assert.equal(new Set([...keys, other]).size, 3);
  assert.deepEqual(await keysOf([{ cents: 5, to: "a" }]), [keys[0]]);
  // Providers remember it, so it may not change between releases.
  assert.equal(keys[0], "6d672dfb82f6fc7c09f1e00051332fc0");
});

test("without key, items whose data cannot be read never share an idempotency key", async () => {
  class Order {
    #id;
    constructor(id) {
      this.#id = id;
    }
    get id() {
      return this.#id;
    }
  }
  for (const make of [(id) => new Order(id), (id) => ({ send: () => id })]) {
    assert.notDeepEqual(await keysOf([make(1)]), await keysOf([make(2)]));
  }
});

test("with key, it depends on the version and not on the data", async () => {
  const keyOf = (text, version) => keysOf([{ id: 1, text }], { key: ({ id }) => id, version });
  assert.deepEqual(await keyOf("a"), await keyOf("b"));
  assert.deepEqual(await keyOf("a", "1"), await keyOf("b", "1"));
  assert.notDeepEqual(await keyOf("a", "1"), await keyOf("a", "2"));
});

test("a long key outside ASCII gives the same idempotency key on both backends", async () => {
  const keys = await keysOf([0], { key: () => "é河😀 ".repeat(100) });
  assert.deepEqual(keys, ["8ad97dfa2cb24f4cb5fc93ded49a320e"]);
});
