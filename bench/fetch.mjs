// limiter.fetch beside bare fetch under the same cap, over loopback.
import { fork } from "node:child_process";
import { backend } from "paceline";
import { CAP, startServer } from "./loopback.mjs";
import { meanOf, takeTurns } from "./rounds.mjs";

const LENGTH = { warmUp: 20, rounds: 21 };
const CLIENTS = ["fetch", "least wrapper", "limiter.fetch"];

const { origin, stop } = await startServer();
const children = CLIENTS.map((name) => fork(`${import.meta.dirname}/loopback.mjs`, [name]));

console.log(
  `Node ${process.versions.node}, ${backend()}, cap ${CAP}, mean of ${LENGTH.rounds} rounds`,
);
const rows = [];
for (const exchange of ["100 B", "1 MB", "100 B after 20 ms"]) {
  const runs = await takeTurns(children, { origin, exchange }, LENGTH);
  for (const [at, rounds] of runs.entries()) {
    rows.push({
      answer: exchange,
      client: CLIENTS[at],
      "requests/s": Math.round(1000 / meanOf(rounds, "ms")),
      "CPU µs each": Math.round(1000 * meanOf(rounds, "cpu")),
      throughput: Number((meanOf(runs[0], "ms") / meanOf(rounds, "ms")).toFixed(2)),
    });
  }
}
for (const child of children) child.disconnect();
stop();
console.table(rows);
