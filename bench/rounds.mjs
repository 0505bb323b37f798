// Contenders that take turns, so that a change in the machine's load falls on all of them. Each has
// a process of its own, so that none pays for another's garbage or shapes its compiled code.

import { once } from "node:events";

/**
 * @typedef {{ ms: number, cpu: number, peakMemory: number }} Round
 * For each unit of work, its time and its CPU time in ms; and the process's peak so far, in KB.
 */

/**
 * In a contender's process. `work` does one round, and gives how many units of work that was.
 * @param {(job: any) => Promise<number>} work
 */
export function serveRounds(work) {
  // From the end of the last round, as the collector's threads work on between two.
  let cpuAtStart = process.cpuUsage();
  process.on("message", async (job) => {
    const startedAt = performance.now();
    const units = await work(job);
    const { user, system } = process.cpuUsage(cpuAtStart);
    cpuAtStart = process.cpuUsage();
    const [ms, cpu] = [performance.now() - startedAt, (user + system) / 1000];
    process.send({ ms: ms / units, cpu: cpu / units, peakMemory: process.resourceUsage().maxRSS });
  });
  process.on("disconnect", () => process.exit());
}

/**
 * @param {import("node:child_process").ChildProcess[]} children
 * @param {object} job
 * @param {{ warmUp: number, rounds: number }} length
 * @returns {Promise<Round[][]>} the rounds of each child
 */
export async function takeTurns(children, job, { warmUp, rounds }) {
  const runs = children.map((child) => ({ child, results: [] }));
  for (const child of children) {
    child.once("exit", (code) => code && child.emit("error", new Error("A contender has failed")));
  }
  for (let round = -warmUp; round < rounds; round++) {
    for (const { child, results } of round % 2 ? runs : runs.toReversed()) {
      child.send(job);
      const [result] = await once(child, "message");
      if (round >= 0) results.push(result);
    }
  }
  return runs.map(({ results }) => results);
}

/**
 * Not a median: a full collection falls in every second or third round, and is part of the cost.
 * @type {(rounds: Round[], field: keyof Round) => number}
 */
export const meanOf = (rounds, field) =>
  rounds.reduce((sum, round) => sum + round[field], 0) / rounds.length;
