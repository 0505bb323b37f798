import { mapLimit } from "paceline";
import { fileCheckpoint } from "paceline/node";

const [name, text] = process.argv.slice(2);
const checkpoint = fileCheckpoint(`checkpoints/${name}.jsonl`);

async function worker() {
  const second = await checkpoint.open("job").catch((error) => error);
  return { text, isLocked: /in use by another batch/.test(second.message) };
}

console.log(
  JSON.stringify(await mapLimit([1], 1, worker, { checkpoint, job: "job", key: String })),
);
