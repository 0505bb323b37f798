import assert from "node:assert/strict";
import * as fs from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { mapLimit } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { failure, range } from "../support/scenario.mjs";
import { scratchPath } from "../support/scratch.mjs";

const named = (path) => ({ checkpoint: fileCheckpoint(path), job: "job", key: String });
const edit = (from, to) => (path) =>
  fs.writeFileSync(path, fs.readFileSync(path, "utf8").replace(from, to));

function replace(path) {
  fs.copyFileSync(path, `${path}~`);
  fs.renameSync(`${path}~`, path);
}

const CHANGES = {
  "is saved by an editor": [replace, /was replaced/],
  "is deleted": [fs.rmSync, /was removed/],
  "is moved away": [(path) => fs.renameSync(path, `${path}.old`), /was removed/],
  "loses its folder": [(path) => fs.rmSync(dirname(path), { recursive: true }), /was removed/],
  "loses a line": [edit(/.*"key":"1".*\n/, ""), /was edited/],
  "gains a line": [(path) => fs.appendFileSync(path, '{"key":"x","value":1}\n'), /was edited/],
  "is emptied": [fs.truncateSync, /was edited/],
};

for (const [name, [change, message]] of Object.entries(CHANGES)) {
  test(`a file that ${name} stops its batch at the next record`, async (t) => {
    const path = scratchPath(t);
    const worker = (id) => sleep(3, id === 5 ? change(path) : id);
    const error = await failure(mapLimit(range(50), 1, worker, named(path)));
    assert.equal(error.code, "CHECKPOINT");
    assert.match(error.message, message);
    assert.equal(error.outcomes.filter(({ ok }) => ok).length, 6);
    assert.deepEqual(await mapLimit(range(50), 1, Number, named(path)), range(50));
  });

  test(`a file that ${name} fails even a batch that never waits`, async (t) => {
    const path = scratchPath(t);
    const worker = (id) => id === 9 && change(path);
    await assert.rejects(mapLimit(range(10), 1, worker, named(path)), message);
  });
}

test("an edit that keeps the file's size fails the batch, and is left as it was made", async (t) => {
  const path = scratchPath(t);
  const worker = (id) => (id === 5 ? edit("yes", "nay")(path) : "yes");
  await assert.rejects(mapLimit(range(10), 1, worker, named(path)), /was edited/);
  assert.deepEqual(await mapLimit([0, 1], 1, String, named(path)), ["nay", "yes"]);
});

test("an edit that moves a result which is yet to be restored is named as one", async (t) => {
  const path = scratchPath(t);
  await mapLimit([1], 1, String, named(path));
  function* items() {
    edit("\n", "\n\n\n")(path);
    yield 1;
  }
  await assert.rejects(mapLimit(items(), 1, String, named(path)), /was edited/);
});

test("reading, copying or touching the file is no change", async (t) => {
  const path = scratchPath(t);
  async function worker(id) {
    fs.copyFileSync(path, `${path}.backup`);
    fs.utimesSync(path, 1, 1);
    await sleep(2);
    return (await Array.fromAsync(fileCheckpoint(path).results())).length - id;
  }
  assert.deepEqual(await mapLimit(range(4), 1, worker, named(path)), [0, 0, 0, 0]);
});

test("records are flushed to the disk while the batch is still running", async (t) => {
  const path = scratchPath(t);
  const handle = await fs.promises.open(import.meta.filename);
  const { mock } = t.mock.method(Object.getPrototypeOf(handle), "datasync");
  await handle.close();
  async function worker(id) {
    while (id === 1 && mock.callCount() === 0) await sleep(20);
    return mock.callCount();
  }
  assert.deepEqual(await mapLimit([0, 1], 1, worker, named(path)), [0, 1]);
});
