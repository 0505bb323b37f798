// How much of an unpublished limit a fleet uses, beside one limiter with no store, on fake time.
// Run `npm run build` first, and then: node bench/store/pacing.mjs [seeds] [part of a name]
import { createLimiter, mapSettled } from "paceline";
import { range, simulate, sleep } from "../../tests/store/simulation.mjs";

const SEEDS = Number(process.argv[2] ?? 4);
const DIALECTS = ["none", "retry-after", "retry-after-ms"];
const [CALLS, RATE, CONCURRENCY] = [2400, 40, 32];
const BUCKET = { requests: RATE };

const even = (size) => range(size).map(() => ({ calls: CALLS / size, at: 0 }));
const uneven = [0.05, 0.1, 0.25, 0.6].map((share) => ({ calls: CALLS * share, at: 0 }));
const passing = even(12).map(({ calls }, index) => ({ calls, at: 3000 * index }));

/** The provider's limit, the replicas, and the ideal time if it is not a minute. */
const CASES = {
  "bucket, 8 replicas": [BUCKET, even(8)],
  "bucket, 40 replicas": [BUCKET, even(40)],
  "bucket, 4 with unequal work": [BUCKET, uneven],
  "bucket, 12 that come and go": [BUCKET, passing],
  "bucket with no burst": [{ ...BUCKET, burst: 1 }, even(8)],
  "fixed window of 1 s": [{ ...BUCKET, kind: "fixed" }, even(8)],
  "sliding window of 1 s": [{ ...BUCKET, kind: "sliding" }, even(8)],
  "sliding window of 10 s": [{ requests: 210, per: 10_000, kind: "sliding" }, even(8), 110_000],
  "3 calls in flight": [{ inFlight: 3 }, even(8), 40_000],
  "12 calls in flight": [{ inFlight: 12 }, even(8), 10_000],
};

async function measure([limit, plans, ideal = (1000 * CALLS) / RATE], dialect, seed, hasStore) {
  let restore;
  const latency = () => 30 + 40 * Math.random();
  const options = { limits: [limit], dialect, latency, record: false };
  const { clock, vendor, store, replica } = simulate(
    { after: (undo) => (restore = undo) },
    options,
    seed,
  );
  const limits = { concurrency: CONCURRENCY, fetch: vendor.fetch };
  const run = async ({ calls, at }) => {
    const network = { latency: () => 0.5 + Math.random() };
    const limiter = hasStore ? replica(limits, network).limiter : createLimiter(limits);
    await sleep(at);
    await mapSettled(range(calls), limiter, async (item, _, call) => {
      await (await call.fetch(`${vendor.url}/${item}`)).text();
    });
  };
  await clock.run(Promise.all((hasStore ? plans : even(1)).map(run)));
  const speed = ideal / clock.elapsed;
  const asked = (1000 * store.exchanges) / plans.length / clock.elapsed;
  restore();
  return { speed, asked, refused: vendor.count(429), lost: CALLS - vendor.count(200) };
}

async function summarize(setup, hasStore) {
  const runs = [];
  for (const dialect of DIALECTS) {
    for (const seed of range(SEEDS)) runs.push(await measure(setup, dialect, seed + 1, hasStore));
  }
  const speeds = runs.map(({ speed }) => speed).sort((a, b) => a - b);
  const [median, worst] = [speeds[speeds.length >> 1], speeds[0]].map((it) => it.toFixed(2));
  const refused = Math.max(...runs.map((run) => run.refused));
  const lost = runs.reduce((sum, run) => sum + run.lost, 0);
  const asked = Math.max(...runs.map((run) => run.asked)).toFixed(0);
  const load = hasStore ? `, ${asked} store requests a second each` : "";
  return `median ${median}, worst ${worst}, at most ${refused} refused, ${lost} lost${load}`;
}

for (const [name, setup] of Object.entries(CASES)) {
  if (!name.includes(process.argv[3] ?? "")) continue;
  const [fleet, alone] = [await summarize(setup, true), await summarize(setup, false)];
  console.log(`${name.padEnd(30)}${fleet}  | alone: ${alone}`);
}
