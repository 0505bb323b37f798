// A checkpointed batch for a test to kill. It prints each call as it starts, then the results.
import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { backend, mapLimit, packed } from "paceline";
import { fileCheckpoint } from "paceline/node";

const [name, path, size, concurrency, mostCalls] = process.argv.slice(2);
const ids = Array.from({ length: Number(size) }, (_, id) => id);

let calls = 0;

async function work(id, label = id) {
  writeSync(1, `${label}\n`);
  // However late the kill comes, work is left for the next run.
  if (++calls > Number(mostCalls)) await sleep(600_000);
  // Some calls end together and some alone, and some records span many pages.
  if (id % 4 > 0) await sleep(id % 7);
  return { id, text: "é".repeat(id % 97 === 0 ? 20_000 : id % 50) };
}

const JOBS = {
  items: [ids, (id) => work(id)],
  steps: [
    ids.slice(0, 2000),
    async (id, _index, { step }) =>
      [
        await step("first", () => work(id, `first ${id}`)),
        ...(await Promise.all(
          ["left", "right"].map((name) => step(name, () => work(id + 1, `${name} ${id}`))),
        )),
      ][0],
  ],
  packs: [
    ids,
    packed((pack) => work(pack[0] + 1).then(() => pack.map((id) => ({ id }))), { size: 10 }),
  ],
  crawl: [
    [0],
    (id, _index, { add }) => {
      for (const link of [id >> 1, 2 * id + 1, 2 * id + 2]) if (link < ids.length) add(link);
      return work(id);
    },
  ],
};

const [items, worker] = JOBS[name];
const checkpoint = fileCheckpoint(path);
const options = { checkpoint, job: "crash", key: (id) => id };
const values = await mapLimit(items, Number(concurrency), worker, options);
if (name === "crawl") values.sort((a, b) => a.id - b.id);
console.log(JSON.stringify({ backend: backend(), values }));
