import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { counted, print } from "./report.mjs";

const PROCESSES = 8;
const CONCURRENCY = 8;
const SPAN = 8000;

/** The CPU time that the server has used. */
async function serverMicros(client) {
  const times = (await client.info("cpu")).matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm);
  return [...times].reduce((sum, [, seconds]) => sum + 1e6 * seconds, 0);
}

export async function throughput({ port }, client) {
  async function measure(contender, size, latency) {
    const name = `${contender}-${latency}`;
    const folder = mkdtempSync(join(tmpdir(), "paceline-"));
    const concurrency = CONCURRENCY;
    const setup = JSON.stringify({ contender, port, folder, name, concurrency, latency });
    const start = () => fork(new URL("replica.mjs", import.meta.url), [setup]);
    const children = Array.from({ length: size }, start);
    const hear = () =>
      Promise.all(children.map(async (child) => (await once(child, "message"))[0]));
    try {
      await hear();
      const serverBefore = await serverMicros(client);
      const startedAt = Date.now();
      const { result, commands, scripts } = await counted(client, () => {
        for (const child of children) child.send(startedAt + SPAN);
        return hear();
      });
      const calls = result.reduce((sum, it) => sum + it.calls, 0);
      const rate = (1000 * calls) / (Date.now() - startedAt);
      const server = (await serverMicros(client)) - serverBefore;
      const micros = result.reduce((sum, it) => sum + it.micros, server) / calls;
      return { rate, micros, scripts: scripts / calls, commands: commands / calls };
    } finally {
      for (const child of children) child.kill();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    }
  }

  for (const latency of [50, 0]) {
    console.log(`\n${latency ? `${latency} ms` : "Trivial"} calls under a cap of ${CONCURRENCY}\n`);
    print(
      "",
      "Calls a second",
      "Of one process",
      "Scripts a call",
      "Commands a call",
      "CPU µs a call",
    );
    let alone;
    for (const [label, contender, size] of [
      ["paceline, one process, no store", "alone", 1],
      [`paceline, ${PROCESSES} processes`, "paceline", PROCESSES],
      [`the same on fileStore`, "file", PROCESSES],
      [`bottleneck, ${PROCESSES} processes`, "bottleneck", PROCESSES],
    ]) {
      const { rate, micros, scripts, commands } = await measure(contender, size, latency);
      alone ??= rate;
      const ratio = `${(rate / alone).toPrecision(2)}x`;
      const cost = [scripts.toPrecision(2), commands.toPrecision(3), Math.round(micros)];
      print(label, Math.round(rate), ratio, ...cost);
    }
  }
}
