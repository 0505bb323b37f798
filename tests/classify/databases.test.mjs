// Errors in the shapes that database and queue clients give them, by each client's source or manual.
import assert from "node:assert/strict";
import { test } from "node:test";
import { classify } from "paceline";

const error = (message, fields) => Object.assign(new Error(message), fields);
const pg = (code, severity = "ERROR") => error("In any language", { code, severity });
const coded = (code) => error("Failed", { code });
const named = (name, fields) => error("Failed", { name, ...fields });
const tunnel = (status) =>
  new TypeError("fetch failed", {
    cause: error(`Proxy response (${status}) !== 200 when HTTP Tunneling`, {
      name: "AbortError",
      code: "UND_ERR_ABORTED",
    }),
  });

const CASES = {
  throttled: {
    "PostgreSQL's too many clients": pg("53300", "FATAL"),
    "the same inside Sequelize": named("SequelizeConnectionError", {
      original: pg("53300", "FATAL"),
    }),
    "the same inside Drizzle": new Error("Failed query", { cause: pg("53300", "FATAL") }),
    "the same from Bun": error("No", {
      code: "ERR_POSTGRES_SERVER_ERROR",
      errno: "53300",
      severity: "FATAL",
    }),
    "PgBouncer's limit": error("no more connections allowed (max_client_conn)", {
      code: "08P01",
      severity: "FATAL",
    }),
    "pg's own pool": error("timeout exceeded when trying to connect"),
    "MySQL's too many connections": coded("ER_CON_COUNT_ERROR"),
    "Prisma's pool": coded("P2024"),
    "MongoDB's overload": named("MongoServerError", { errorLabels: ["SystemOverloadedError"] }),
    "Azure SQL's limit": error("Busy", { code: "EREQUEST", number: 10928 }),
    "Redis's limit": error("ERR max number of clients reached"),
  },
  transient: {
    "a serialisation failure": pg("40001"),
    "a deadlock": pg("40P01"),
    "a shutdown": pg("57P01", "FATAL"),
    "pg's lost connection": error("Connection terminated unexpectedly"),
    "MySQL's deadlock": coded("ER_LOCK_DEADLOCK"),
    "MySQL's lost connection": coded("PROTOCOL_CONNECTION_LOST"),
    "Prisma's write conflict": coded("P2034"),
    "Prisma's unreachable server": named("PrismaClientInitializationError", { errorCode: "P1001" }),
    "MongoDB's election": named("MongoServerError", {
      code: 10107,
      codeName: "NotWritablePrimary",
    }),
    "MongoDB's label": named("MongoServerError", { errorLabels: ["TransientTransactionError"] }),
    "SQL Server's deadlock": error("Victim", { code: "EREQUEST", number: 1205 }),
    "SQLite's lock": coded("SQLITE_BUSY"),
    "Redis's start": error("LOADING Redis is loading the dataset in memory"),
    "Kafka's election": named("KafkaJSProtocolError", { retriable: true }),
    "Firestore's contention": error("10 ABORTED: Too much contention", { code: 10 }),
    "an open breaker": error("Execution prevented", { isBrokenCircuitError: true }),
    "a proxy that could not reach the server": tunnel(503),
  },
  quota: {
    "a full disk": pg("53100"),
    "etcd's full database": error(
      "8 RESOURCE_EXHAUSTED: etcdserver: mvcc: database space exceeded",
    ),
    "X's usage cap": { status: 429, body: { title: "UsageCapExceeded", period: "Monthly" } },
  },
  permanent: {
    "a unique violation": pg("23505"),
    "a syntax error": pg("42601"),
    "a wrong password": pg("28P01", "FATAL"),
    "another API's code that only looks like a SQL state": coded("40001"),
    "MySQL's duplicate": coded("ER_DUP_ENTRY"),
    "Prisma's duplicate": coded("P2002"),
    "MongoDB's duplicate": named("MongoServerError", { code: 11000, codeName: "DuplicateKey" }),
    "Kafka's oversized message": named("KafkaJSProtocolError", { retriable: false }),
    "a proxy that wants a password": tunnel(407),
    "llama.cpp's 500 for a long input": {
      status: 500,
      body: { error: { message: "input (702 tokens) is too large to process" } },
    },
  },
};

for (const [kind, cases] of Object.entries(CASES)) {
  for (const [name, input] of Object.entries(cases)) {
    test(`${name} is ${kind}`, async () => assert.equal((await classify(input)).kind, kind));
  }
}

test("a model that is loading says for how long", async () => {
  const { waitMs } = await classify({
    status: 503,
    body: { error: "Loading", estimated_time: 20 },
  });
  assert.equal(waitMs, 20_000);
});
