import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { fileCheckpoint } from "paceline/node";
import { scratchPath } from "../support/scratch.mjs";
import { inProcess } from "../support/subprocess.mjs";

const HEADER = '{"paceline":"checkpoint","version":2,"job":"job"}';
const [A, B, C] = ["a", "b", "c"].map((key) => `{"key":"${key}","value":"${key}é"}`);
const linux = { skip: process.platform !== "linux" };
const posix = { skip: process.platform === "win32" };

const failure = (key, message) => ({
  key,
  failure: { at: "2030-01-01T00:00:00.000Z", kind: "permanent", error: { message }, attempts: [] },
});

function fileOf(t, content) {
  const path = scratchPath(t);
  fs.writeFileSync(path, content);
  return path;
}

/** Opens `path`, and gives the stored values of a, b and c after writing `records`. */
async function session(path, ...records) {
  const opened = await fileCheckpoint(path).open("job");
  const values = ["a", "b", "c"].map((key) => opened.read(key)?.value);
  for (const record of records) opened.write(record);
  await opened.close();
  return values;
}

/** Another process that holds `path` open until it is killed. */
async function holder(t, path) {
  const script = `
    import { fileCheckpoint } from "paceline/node";
    const opened = await fileCheckpoint(process.argv[1]).open("job");
    opened.write({ key: "a", value: 1 });
    console.log("open");
    process.stdin.resume();`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", script, path], {
    cwd: import.meta.dirname,
  });
  t.after(() => child.kill("SIGKILL"));
  await once(child.stdout, "data");
  return child;
}

test("a new file gets its folders, a versioned header and a line per record", async (t) => {
  const path = scratchPath(t, "deep/down/checkpoint.jsonl");
  await session(pathToFileURL(path), { key: "a", value: "aé" }, { key: "b", value: "bé" });
  assert.equal(fs.readFileSync(path, "utf8"), `${HEADER}\n${A}\n${B}\n`);
  assert.deepEqual(fs.readdirSync(dirname(path)), ["checkpoint.jsonl"]);
  if (!posix.skip) assert.equal(fs.statSync(path).mode & 0o777, 0o600);
});

for (const [name, content] of Object.entries({
  "CRLF line ends": `${HEADER}\r\n${A}\r\n${B}\r\n`,
  "a byte order mark": `\uFEFF${HEADER}\n${A}\n${B}\n`,
  "blank lines": `\n${HEADER}\n\n${A}\n \t\r\n${B}\n\n  `,
  "no final newline": `${HEADER}\n${A}\n${B}`,
  "a torn last line": `${HEADER}\n${A}\n${B}\n{"key":"c","val`,
  "a torn last line that an editor ended": `${HEADER}\n${A}\n${B}\n{"key":"c","val\r\n\r\n`,
  "zeros after a power cut": `${HEADER}\n${A}\n${B}\n\0\0\0\0`,
})) {
  test(`a file with ${name} resumes, and resumes again`, async (t) => {
    const path = fileOf(t, content);
    assert.deepEqual(await session(path, { key: "c", value: "cé" }), ["aé", "bé", undefined]);
    assert.deepEqual(await session(path), ["aé", "bé", "cé"]);
  });
}

test("a file cut at any byte resumes with exactly its whole records", async (t) => {
  const whole = Buffer.from(`${HEADER}\n${A}\n${B}`);
  const path = scratchPath(t);
  for (let length = 0; length < whole.length; length++) {
    fs.writeFileSync(path, whole.subarray(0, length));
    const a = length >= Buffer.byteLength(`${HEADER}\n${A}`) ? "aé" : undefined;
    assert.deepEqual(await session(path, { key: "c", value: "cé" }), [a, undefined, undefined]);
    assert.deepEqual(await session(path), [a, undefined, "cé"]);
  }
});

test("records of several megabytes come back whole", async (t) => {
  const path = scratchPath(t);
  const values = ["é".repeat(1_500_000), "x", "\n".repeat(700_000)];
  await session(path, ...values.map((value, index) => ({ key: "abc"[index], value })));
  assert.deepEqual(await session(path), values);
});

for (const [name, content, message] of [
  ["a damaged middle line", `${HEADER}\n${A}\n{"key":"b\n${C}\n`, /line 3 is damaged/],
  ["two damaged last lines", `${HEADER}\n{"key":"b\n{"key":"c`, /line 2 is damaged/],
  ["a line that is no record", `${HEADER}\n[1]\n${C}\n`, /line 2 is damaged \(it has no key/],
  ["a note at its end", `${HEADER}\n${A}\nask Operations\n`, /line 3 is damaged/],
  ["a comma after its last record", `${HEADER}\n${A}\n${B},`, /line 3 is damaged/],
  ["bare CR line ends", `${HEADER}\r${A}\r${B}\r`, /LF or CRLF/],
  ["a local date", `${HEADER}\n{"key":"a","value":{"$":"Date","value":"1/2/24"}}`, /ISO 8601/],
  ["an unknown type", `${HEADER}\n{"key":"a","value":{"$":"Set2"}}\n`, /line 2.*unknown type/],
  ["Latin-1 text", Buffer.from(`${HEADER}\n${A}\n${B}\n`, "latin1"), /line 2 is damaged/],
  ["UTF-16 text", Buffer.from(`\uFEFF${HEADER}\n${A}\n`, "utf16le"), /JSON Lines in UTF-8/],
  ["a duplicate key", `${HEADER}\n${A}\n${B}\n${A}\n`, /line 4 has the duplicate key "a"/],
  ["a record that has lost its value", `${HEADER}\n{"key":"a","stamp":"1","valeu":1}`, /neither/],
  ["another job", `${HEADER.replace(':"job"', ':"old"')}\n${A}\n{"ke`, /job "old", not "job"/],
  ["a newer format", `${HEADER.replace("2", "4")}\n???`, /version 4.*Upgrade paceline/],
  ["its version in quotes", `${HEADER.replace("2", '"2"')}\n${A}`, /damaged header: its version/],
  ["a second header", `${HEADER}\n${A}\n${HEADER}\n`, /line 3 .*a second header/],
  ["somebody's JSON", '{"name":"x"}', /not a paceline checkpoint/],
  ["somebody's one line of text", "do not lose this", /not a paceline checkpoint/],
  ["somebody's indented JSON", '{\n  "name": "x"\n}\n', /not a paceline checkpoint/],
]) {
  test(`a file with ${name} is refused by name, untouched and unlocked`, async (t) => {
    const path = fileOf(t, content);
    await assert.rejects(session(path), (error) => {
      assert.match(error.message, message);
      return error.message.includes(path);
    });
    assert.deepEqual(fs.readFileSync(path), Buffer.from(content));
    assert.equal(fs.existsSync(`${path}.lock`), false);
  });
}

test("a path that is no path is a TypeError, and a folder is refused", async (t) => {
  for (const path of ["", undefined, 3]) assert.throws(() => fileCheckpoint(path), TypeError);
  await assert.rejects(session(dirname(scratchPath(t))), /EISDIR/);
});

test("dead letters are the latest failure of each item that has not succeeded", async (t) => {
  const path = scratchPath(t);
  await session(path, failure("a", "first"), failure("b", "first"));
  const opened = await fileCheckpoint(path).open("job");
  assert.equal(opened.read("a"), undefined);
  opened.write({ key: "a", value: undefined });
  opened.write(failure("b", "second"));
  assert.deepEqual(await fileCheckpoint(path).deadLetters(), [failure("b", "second")]);
  await opened.close();
});

test("a second process is refused while the first lives, and let in after kill -9", async (t) => {
  const path = scratchPath(t);
  const child = await holder(t, path);
  await assert.rejects(session(path), new RegExp(`in use by process ${child.pid}\\b`));
  child.kill("SIGKILL");
  await once(child, "exit");
  assert.deepEqual(await session(path), [1, undefined, undefined]);
});

test("a symbolic link is no way round the lock", posix, async (t) => {
  const path = scratchPath(t);
  await holder(t, path);
  fs.symlinkSync(path, `${path}.link`);
  await assert.rejects(session(`${path}.link`), /in use by process/);
});

test("a dead holder's process id, reused, does not keep the lock", linux, async (t) => {
  const path = scratchPath(t);
  const child = await holder(t, path);
  child.kill("SIGKILL");
  await once(child, "exit");
  const [claim] = fs.readdirSync(`${path}.lock`);
  const reused = claim.replace(/^\d+/, process.ppid);
  fs.renameSync(join(`${path}.lock`, claim), join(`${path}.lock`, reused));
  assert.deepEqual(await session(path), [1, undefined, undefined]);
});

test("a worker thread holds the lock while it lives, and no longer", linux, async (t) => {
  const path = scratchPath(t);
  const script = `
    const { parentPort, workerData } = require("node:worker_threads");
    parentPort.on("message", () => {});
    require("paceline/node").fileCheckpoint(workerData).open("job").then((opened) => {
      globalThis.opened = opened;
      parentPort.postMessage(opened.write({ key: "a", value: 1 }));
    });`;
  const thread = new Worker(script, { eval: true, workerData: path });
  t.after(() => thread.terminate());
  await once(thread, "message");
  await assert.rejects(session(path), new RegExp(`in use by process ${process.pid}\\b`));
  await thread.terminate();
  assert.deepEqual(await session(path), [1, undefined, undefined]);
});

test("a lock that cannot be removed, as happens on Windows, does not fail its batch", (t) => {
  const path = scratchPath(t);
  const refuse = `
    import fs from "node:fs";
    const busy = (code) => () => { throw Object.assign(new Error(code), { code }); };
    Object.assign(fs, { rmSync: busy("EBUSY"), rmdirSync: busy("EPERM") });`;
  const batch = `
    const { fileCheckpoint } = await import("paceline/node");
    const checkpoint = fileCheckpoint(${JSON.stringify(path)});
    for (const worker of [() => "first", () => "second"]) {
      console.log(...(await mapLimit([1], 1, worker, { checkpoint, job: "job", key: String })));
    }`;
  assert.deepEqual(inProcess(refuse, batch).split(/\s+/), ["first", "first"]);
  assert.equal(fs.readdirSync(`${path}.lock`).length, 2);
});

test("a holder on another machine is known by its heartbeat", async (t) => {
  const path = scratchPath(t);
  const claim = join(`${path}.lock`, "1.1.abcdef.0");
  fs.mkdirSync(dirname(claim));
  fs.writeFileSync(claim, "");
  const heartbeat = setInterval(() => fs.utimesSync(claim, new Date(), new Date()), 50);
  await assert.rejects(session(path), /another machine/).finally(() => clearInterval(heartbeat));
});

test("of eight that open a file at once, exactly one gets it", async (t) => {
  const checkpoint = fileCheckpoint(scratchPath(t));
  const tries = await Promise.allSettled(Array.from({ length: 8 }, () => checkpoint.open("job")));
  const winners = tries.filter(({ status }) => status === "fulfilled");
  assert.equal(winners.length, 1);
  for (const { reason } of tries) if (reason) assert.match(reason.message, /another batch/);
  await winners[0].value.close();
});

test("a write that runs out of room names the cause and spoils no record", posix, async (t) => {
  const path = scratchPath(t);
  const script = `
    import { fileCheckpoint } from "paceline/node";
    const opened = await fileCheckpoint(process.argv[1]).open("job");
    opened.write({ key: "a", value: 1 });
    try { opened.write({ key: "b", value: "x".repeat(9000) }); }
    catch (error) { console.log(error.message); }
    opened.write({ key: "c", value: 3 });`;
  const node = [process.execPath, "--input-type=module", "-e", script, path];
  const child = spawn("sh", ["-c", 'ulimit -f 4; exec "$@"', "sh", ...node], {
    cwd: import.meta.dirname,
  });
  const [output] = await Promise.all([child.stdout.toArray(), once(child, "exit")]);
  assert.match(output.join(""), /cannot write to .*checkpoint\.jsonl: EFBIG/);
  assert.deepEqual(await session(path), [1, undefined, 3]);
});
