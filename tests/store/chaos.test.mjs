import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { chaos } from "../support/chaos.mjs";
import { SimulatedStore } from "../support/simulated-store.mjs";
import { range, simulate, sleep } from "./simulation.mjs";

const SEEDS = Number(process.env.PACELINE_SEEDS ?? 40);

test(`${SEEDS} seeds of chaos beside a rival replica keep every rule, and leave no lease`, async () => {
  for (const seed of range(SEEDS)) {
    const store = new SimulatedStore();
    await chaos(seed, () => {
      const rival = createLimiter({ concurrency: 6, store: store.connect().store });
      void mapSettled(range(20), rival, () => sleep(200));
      return store.connect({ latency: () => 20 * Math.random() }).store;
    });
    const leases = [...store.storage.values()].flatMap((value) => value.leases ?? []);
    assert.deepEqual(
      leases.filter(({ pool }) => pool % 4 === 0),
      [],
      `seed ${seed}`,
    );
  }
});

for (const seed of range(SEEDS / 4)) {
  test(`a fleet that takes turns over a slow, lossy network finishes its work (seed ${seed})`, async (t) => {
    const dialect = ["none", "retry-after", "retry-after-ms"][seed % 3];
    const limits = [{ requests: 20, kind: seed % 2 ? "bucket" : "sliding" }];
    const { clock, vendor, store, replicas } = simulate(t, { limits, dialect }, seed);
    const latency = () => (Math.random() < 0.02 ? 600 : 40) * Math.random();
    const fleet = replicas(5, { concurrency: 12 }, { latency });
    const trouble = setInterval(() => {
      for (const { line } of fleet) line.state = Math.random() < 0.1 ? "silent" : "up";
      if (Math.random() < 0.1) store.evict();
    }, 700);
    const run = (one) =>
      sleep(8000 * Math.random()).then(() => one.batch(100, { idempotent: true }));
    await clock.run(Promise.all(fleet.map(run)), { within: 180_000 });
    clearInterval(trouble);
    t.diagnostic(`${Math.round(clock.elapsed)} ms, ${vendor.count(429)} refused`);
    assert.deepEqual([vendor.count(200), vendor.peak <= 12], [500, true]);
  });
}
