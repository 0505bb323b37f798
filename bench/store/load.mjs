// Real limiters and the Durable Object's code on fake time. The requests that they made are then
// replayed on a real server, to time the script.
import { createLimiter } from "paceline";
import { fakeClock } from "paceline/testing";
import { SCRIPT } from "../../npm/redis/script.ts";
import { SimulatedStore } from "../../tests/support/simulated-store.mjs";
import { counted, print } from "./report.mjs";

const REPLICAS = 1000;
const WARM_UP = 10_000;
const SPAN = 10_000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function load(client) {
  console.log(`\n${REPLICAS} replicas that always have work (simulated)\n`);
  print("", "Cap in use", "Requests/s", "Writes/s (DO)", "Redis core");
  const digest = await client.script("LOAD", SCRIPT);
  for (const [concurrency, latency] of [
    [8, 1000],
    [64, 1000],
    [4000, 10_000],
    [1000, 200],
  ]) {
    const { requests, writes, used } = await simulate(concurrency, latency);
    const keys = [`{${concurrency}}:leases`, `{${concurrency}}:holds`];
    const { microseconds } = await counted(client, async () => {
      for (const request of requests) await client.evalsha(digest, 2, ...keys, request);
    });
    const perSecond = (count) => Math.round((1000 * count) / SPAN);
    const percent = (share) => `${Math.round(100 * share)}%`;
    const cells = [percent(used), perSecond(requests.length), perSecond(writes)];
    print(
      `cap ${concurrency}, calls of ${latency} ms`,
      ...cells,
      percent(microseconds / 1000 / SPAN),
    );
  }
}

async function simulate(concurrency, latency) {
  const clock = fakeClock();
  const store = new SimulatedStore();
  let [running, busyTime, samples] = [0, 0, 0];
  const work = async () => {
    if (++running > concurrency) throw new Error("The cap was passed");
    await sleep(latency * (0.5 + Math.random()));
    running--;
  };
  const replica = async () => {
    await sleep(Math.random() * 2000);
    const limiter = createLimiter({ concurrency, store: store.connect().store });
    const loop = async () => {
      for (;;) await limiter.run(work);
    };
    await Promise.all(Array.from({ length: 8 }, loop));
  };
  try {
    const fleet = Promise.all(Array.from({ length: REPLICAS }, replica));
    await Promise.race([fleet, clock.advance(WARM_UP + 1.5 * latency)]);
    const requests = [];
    store.onRequest = (request) => requests.push(request);
    store.writes = 0;
    for (; samples < 200; samples++) {
      await Promise.race([fleet, clock.advance(SPAN / 200)]);
      busyTime += running;
    }
    return { requests, writes: store.writes, used: busyTime / samples / concurrency };
  } finally {
    clock.restore();
  }
}
