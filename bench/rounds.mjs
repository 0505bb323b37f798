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
  process.on("message", async (job) => {
    const [startedAt, cpuAtStart] = [performance.now(), process.cpuUsage()];
    const units = await work(job);
    const { user, system } = process.cpuUsage(cpuAtStart);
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

/** @type {(rounds: Round[], field: keyof Round) => number} */
export const medianOf = (rounds, field) => median(rounds.map((round) => round[field]));

/** @type {(rounds: Round[], others: Round[], field: keyof Round) => number} */
export const medianRatio = (rounds, others, field) =>
  median(rounds.map((round, at) => round[field] / others[at][field]));

/** @param {number[]} values */
function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}
