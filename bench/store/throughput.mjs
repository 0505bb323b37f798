import { fork } from "node:child_process";
import { once } from "node:events";
import { counted, print } from "./report.mjs";

const PROCESSES = 8;
const CONCURRENCY = 8;
const SPAN = 8000;

export async function throughput({ port }, client) {
  async function measure(contender, size, latency) {
    const name = `${contender}-${latency}`;
    const setup = JSON.stringify({ contender, port, name, concurrency: CONCURRENCY, latency });
    const start = () => fork(new URL("replica.mjs", import.meta.url), [setup]);
    const children = Array.from({ length: size }, start);
    const hear = () =>
      Promise.all(children.map(async (child) => (await once(child, "message"))[0]));
    try {
      await hear();
      const startedAt = Date.now();
      const { result, commands, scripts } = await counted(client, () => {
        for (const child of children) child.send(startedAt + SPAN);
        return hear();
      });
      const calls = result.reduce((sum, count) => sum + count);
      const rate = (1000 * calls) / (Date.now() - startedAt);
      return { rate, scripts: scripts / calls, commands: commands / calls };
    } finally {
      for (const child of children) child.kill();
    }
  }

  for (const latency of [50, 0]) {
    console.log(`\n${latency ? `${latency} ms` : "Trivial"} calls under a cap of ${CONCURRENCY}\n`);
    print("", "Calls a second", "Of one process", "Scripts a call", "Commands a call");
    let alone;
    for (const [label, contender, size] of [
      ["paceline, one process, no store", "alone", 1],
      [`paceline, ${PROCESSES} processes`, "paceline", PROCESSES],
      [`bottleneck, ${PROCESSES} processes`, "bottleneck", PROCESSES],
    ]) {
      const { rate, scripts, commands } = await measure(contender, size, latency);
      alone ??= rate;
      const ratio = `${(rate / alone).toPrecision(2)}x`;
      print(label, Math.round(rate), ratio, scripts.toPrecision(2), commands.toPrecision(3));
    }
  }
}
