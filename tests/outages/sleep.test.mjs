// A laptop that sleeps wakes to timers that are long overdue, and to no network at first.
import assert from "node:assert/strict";
import { scenario } from "../support/scenario.mjs";
import { lostOf, troubledBatch, WAYS } from "../support/troubled.mjs";

const [ASLEEP, AWAKE] = [5200, 1_800_000];

/** Timers that fall due during the sleep ring at its end. */
function sleepThroughTimers(t, clock) {
  const set = setTimeout;
  const late = (ring, ms = 0) => {
    const due = clock.elapsed + ms;
    return set(ring, due > ASLEEP && due < AWAKE ? AWAKE - clock.elapsed : ms);
  };
  return t.mock.method(globalThis, "setTimeout", late).mock;
}

for (const way of WAYS) {
  scenario(`${way}: a sleep that begins with a refusal is no long outage`, async (clock, t) => {
    const timers = sleepThroughTimers(t, clock);
    const now = performance.now();
    let answers = 0;
    const faults = ({ startedAt }) =>
      startedAt - now >= 5000 && startedAt - now < ASLEEP ? (answers++ ? "hang" : 429) : undefined;
    const outages = [{ from: AWAKE, to: AWAKE + 7000, fault: "refuse" }];
    const latency = ({ startedAt }) => (startedAt - now === 5000 ? 40 : 500);
    const { outcomes } = troubledBatch(way, { faults, outages, latency }, { count: 200 });
    assert.deepEqual(lostOf(await outcomes), []);
    assert.ok(clock.elapsed > AWAKE);
    timers.restore();
  });
}
