// Races clients against real servers, and prints a table. The command line may name the races to
// run, and change their `--count`, `--cap`, `--latency` or `--timeout`. Each race is run `--runs` times,
// and each client's row is its median run by time, as one run of a backoff with jitter proves little.

import { once } from "node:events";
import { parseArgs } from "node:util";
import { CLIENTS } from "./clients.mjs";

/** A client is stopped at this multiple of the ideal time, or at its race's own `patience`. */
const PATIENCE = 2.5;
const NUMBERS = ["count", "cap", "latency", "timeout"];

/**
 * A race has a `title`, the numbers above, and `start(latency)` for its server. The ideal time comes
 * from its `workers`, and from `admitsAt(n, at)`: the earliest that the server would serve request
 * `n`, counted from 0, if it could be sent at `at`. With `together`, the races run side by side. `close` ends
 * whatever they share.
 */
export async function runRaces(
  races,
  clients = Object.keys(CLIENTS),
  { together = false, close } = {},
) {
  const options = Object.fromEntries(
    [...NUMBERS, "runs"].map((name) => [name, { type: "string" }]),
  );
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const changes = Object.fromEntries(Object.entries(values).map(([name, n]) => [name, Number(n)]));
  const unknown = positionals.find((name) => !Object.hasOwn(races, name));
  if (unknown) {
    console.error(`There is no race "${unknown}". There are: ${Object.keys(races).join(", ")}`);
    process.exit(2);
  }

  console.log(`Node ${process.versions.node}\n`);
  console.log("| Server | Batch | Client | Time over ideal | Range | Failed sends | Lost in all |");
  console.log("|---|---|---|---|---|---|---|");
  async function run(name) {
    const race = { runs: 1, ...races[name], ...changes };
    const batch = `${race.count} of ${race.latency} ms, cap ${race.cap}`;
    // The clients run side by side, each with a server of its own, as they mostly wait.
    const rounds = [];
    for (let round = 0; round < race.runs; round++) {
      rounds.push(await Promise.all(clients.map((client) => measure(race, client))));
    }
    clients.forEach((client, at) => {
      const cells = cellsOf(rounds.map((round) => round[at]));
      console.log(`| ${[race.title, batch, client, ...cells].join(" | ")} |`);
    });
  }
  const names = positionals.length > 0 ? positionals : Object.keys(races);
  if (together) await Promise.all(names.map(run));
  else for (const name of names) await run(name);
  await close?.();
  // A client that was stopped may still be backing off.
  process.exit();
}

function cellsOf(results) {
  const sorted = results.toSorted((a, b) => a.ratio - b.ratio);
  const median = sorted[Math.floor(sorted.length / 2)];
  const time = ({ ratio, isStopped }) => `${isStopped ? "over " : ""}${ratio.toFixed(2)}x`;
  const range = sorted.length > 1 ? `${time(sorted[0])} to ${time(sorted.at(-1))}` : "one run";
  const lost = median.isStopped ? "unfinished" : results.reduce((sum, it) => sum + it.lost, 0);
  return [time(median), range, median.failed, lost];
}

function idealTime({ count, cap, latency, workers = cap, admitsAt = () => 0 }) {
  const ends = [];
  for (let n = 0; n < count; n++) {
    const free = ends[n - Math.min(cap, workers)] ?? 0;
    ends.push(Math.max(admitsAt(n, free), free) + latency);
  }
  return ends.at(-1);
}

async function measure(race, client) {
  const { url, close } = await race.start(race.latency);
  const ideal = idealTime(race);
  const deadline = AbortSignal.timeout(Math.ceil((race.patience ?? PATIENCE) * ideal));
  let failed = 0;
  async function counting(input, init) {
    deadline.throwIfAborted();
    let response;
    try {
      return (response = await fetch(input, init));
    } finally {
      if (!response?.ok) failed++;
    }
  }
  const startedAt = performance.now();
  const batch = CLIENTS[client]({ ...race, fetch: counting, url });
  const lost = await Promise.race([batch, once(deadline, "abort").then(() => 0)]);
  const ratio = (performance.now() - startedAt) / ideal;
  const result = { ratio, isStopped: deadline.aborted, failed, lost };
  await close();
  return result;
}
