// A checkpointed batch for a test to kill. It prints each call as it starts, then the results.
import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { backend, mapLimit } from "paceline";
import { fileCheckpoint } from "paceline/node";

const [path, size, concurrency, mostCalls] = process.argv.slice(2);
const ids = Array.from({ length: Number(size) }, (_, id) => id);

let calls = 0;

async function worker(id) {
  writeSync(1, `${id}\n`);
  // However late the kill comes, work is left for the next run.
  if (++calls > Number(mostCalls)) await sleep(600_000);
  // Some calls end together and some alone, and some records span many pages.
  if (id % 4 > 0) await sleep(id % 7);
  return { id, text: "é".repeat(id % 97 === 0 ? 20_000 : id % 50) };
}

const checkpoint = fileCheckpoint(path);
const options = { checkpoint, job: "crash", key: (id) => id };
const values = await mapLimit(ids, Number(concurrency), worker, options);
console.log(JSON.stringify({ backend: backend(), values }));
