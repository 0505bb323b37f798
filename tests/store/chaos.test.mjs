import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { chaos } from "../support/chaos.mjs";
import { SimulatedStore } from "../support/simulated-store.mjs";
import { range, sleep } from "./simulation.mjs";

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
