// The throughput of limiter.fetch beside that of another build, by CPU time, on both backends.
// npm run bench -- answers DIR    DIR is a built checkout. Default: this one, which shows the noise.

import { fork } from "node:child_process";
import { startServer } from "./loopback.mjs";
import { meanOf, takeTurns } from "./rounds.mjs";

const LENGTH = { warmUp: 20, rounds: 30 };
const EXCHANGES = ["100 B", "1 MB", "small completion", "1 MB completion", "stream of 200 events"];

const [otherBuild = ""] = process.argv.slice(2);
const { origin, stop } = await startServer();
const rows = [];
for (const backend of ["native", "wasm"]) {
  const children = ["", otherBuild].map((build) =>
    fork(`${import.meta.dirname}/loopback.mjs`, ["limiter.fetch"], {
      env: { ...process.env, PACELINE_BACKEND: backend, PACELINE_BUILD: build },
    }),
  );
  for (const exchange of EXCHANGES) {
    const runs = await takeTurns(children, { origin, exchange }, LENGTH);
    const [own, other] = runs.map((rounds) => Math.round(1000 * meanOf(rounds, "cpu")));
    const throughput = Number((other / own).toFixed(2));
    rows.push({ backend, answer: exchange, "CPU µs": own, "the other's": other, throughput });
  }
  for (const child of children) child.disconnect();
}
stop();
console.table(rows);
