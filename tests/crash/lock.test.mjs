import assert from "node:assert/strict";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { mapLimit } from "paceline";
import { fileCheckpoint } from "paceline/node";
import { scratchPath } from "../support/scratch.mjs";

const named = (path) => ({ checkpoint: fileCheckpoint(path), job: "job", key: (id) => id });

test("the lock of a process that died on another machine frees itself", async (t) => {
  const path = scratchPath(t);
  mkdirSync(`${path}.lock`);
  writeFileSync(join(`${path}.lock`, "1.1.abcdef.0"), "");
  assert.deepEqual(await mapLimit([1], 1, String, named(path)), ["1"]);
});

test("without /proc, a dead holder's process id that is in use again does not keep the lock", async (t) => {
  const path = scratchPath(t);
  const [claim] = await mapLimit([0], 1, () => readdirSync(`${path}.lock`)[0], named(path));
  mkdirSync(`${path}.lock`);
  const [, , place] = claim.split(".");
  writeFileSync(join(`${path}.lock`, `${process.ppid}..${place}.0`), "");
  assert.deepEqual(await mapLimit([1], 1, String, named(path)), ["1"]);
});

test("a process that was taken for dead writes no more", async (t) => {
  const path = scratchPath(t);
  const worker = () => sleep(1_100, rmSync(`${path}.lock`, { recursive: true }));
  await assert.rejects(mapLimit([1], 1, worker, named(path)), /lock .* was taken away/);
});
