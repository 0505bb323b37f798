// A batch with a cap of 32 against a PostgreSQL that takes 10 connections, through pg.

import { execFileSync } from "node:child_process";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { mapSettled } from "paceline";
import pg from "pg";
import { needPostgres } from "../scripts/setup.mjs";
import { startProgram } from "./pacing/program.mjs";

const [COUNT, CONNECTIONS, CAP] = [400, 10, 32];
const QUERY = "select pg_sleep(0.3)";
const NOBODY = 65_534;

needPostgres();
// PostgreSQL will not run as root.
const uid = process.getuid() || NOBODY;
const data = mkdtempSync(join(tmpdir(), "paceline-postgres-data-"));
chownSync(data, uid, -1);
execFileSync("initdb", ["-D", data, "-U", "bench", "-A", "trust", "--no-sync"], { uid, cwd: data });
const settings = [`max_connections=${CONNECTIONS}`, "superuser_reserved_connections=0"];
const server = await startProgram("postgres", (port) => ({
  args: ["-D", data, "-k", data, "-p", port, ...settings.flatMap((it) => ["-c", it])],
  files: {},
  stdio: "ignore",
  uid,
}));
await sleep(1000);
const address = {
  host: "127.0.0.1",
  port: new URL(server.url).port,
  user: "bench",
  database: "postgres",
};

/** Each gives a worker, and what closes it. */
const WAYS = {
  "a pool of 32"() {
    const pool = new pg.Pool({ ...address, max: CAP });
    return [() => pool.query(QUERY), () => pool.end()];
  },
  "a client for each item"() {
    async function work() {
      const client = new pg.Client(address);
      await client.connect();
      await client.query(QUERY).finally(() => client.end());
    }
    return [work, () => {}];
  },
};

async function timed(way, cap) {
  const [work, close] = way();
  const startedAt = performance.now();
  const outcomes = await mapSettled(Array(COUNT).fill(0), cap, work, { idempotent: true });
  const seconds = (performance.now() - startedAt) / 1000;
  await close();
  const refused = outcomes.flatMap(({ attempts }) => attempts).filter(({ error }) => error).length;
  return { seconds, refused, lost: outcomes.filter(({ ok }) => !ok).length };
}

const rows = [];
for (const [name, way] of Object.entries(WAYS)) {
  // The ideal is a run that is told the true limit.
  const ideal = await timed(way, CONNECTIONS);
  const { seconds, refused, lost } = await timed(way, CAP);
  const [time, ratio] = [seconds, seconds / ideal.seconds].map((it) => Number(it.toFixed(2)));
  rows.push({ through: name, lost, refused, seconds: time, "of the ideal": ratio });
}
await server.close();
rmSync(data, { recursive: true });
console.table(rows);
