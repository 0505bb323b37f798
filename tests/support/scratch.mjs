import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileCheckpoint } from "paceline/node";

/** A path in a folder of its own, which is removed when the test `t` ends. */
export function scratchPath(t, name = "checkpoint.jsonl") {
  const folder = mkdtempSync(join(tmpdir(), "paceline-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return join(folder, name);
}

/** `value` as a later run would get it from a checkpoint file. */
export async function roundTrip(t, value) {
  const checkpoint = fileCheckpoint(scratchPath(t));
  const first = await checkpoint.open("job");
  try {
    first.write({ key: "key", value });
  } finally {
    await first.close();
  }
  const second = await checkpoint.open("job");
  const restored = second.read("key");
  await second.close();
  return restored.value;
}
