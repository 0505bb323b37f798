// One process of a fleet. It keeps `concurrency` calls submitted until the time is up.
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Bottleneck from "bottleneck";
import { Redis } from "ioredis";
import { createLimiter } from "paceline";
import { fileStore } from "paceline/node";
import { redisStore } from "paceline/redis";

const { contender, port, folder, name, concurrency, latency } = JSON.parse(process.argv[2]);

const contenders = {
  alone: () => createLimiter({ concurrency }).run,
  paceline() {
    const store = redisStore(new Redis(port, "127.0.0.1"), { name });
    return createLimiter({ concurrency, store }).run;
  },
  file: () => createLimiter({ concurrency, store: fileStore(join(folder, name)) }).run,
  bottleneck() {
    const redis = { datastore: "ioredis", clientOptions: { port, host: "127.0.0.1" } };
    const limiter = new Bottleneck({ id: name, maxConcurrent: concurrency, ...redis });
    return (task) => limiter.schedule(task);
  },
};
const run = contenders[contender]();
const task = latency ? () => sleep(latency) : async () => {};

await run(task);
process.send("ready");
const [endsAt] = await once(process, "message");
const before = process.cpuUsage();
let calls = 0;
const loop = async () => {
  while (Date.now() < endsAt) {
    await run(task);
    calls++;
  }
};
await Promise.all(Array.from({ length: concurrency }, loop));
const { user, system } = process.cpuUsage(before);
process.send({ calls, micros: user + system });
