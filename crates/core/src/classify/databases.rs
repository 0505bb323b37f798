//! The verdict for what database and queue clients throw. To support another, add rows.
//!
//! None of these errors has an HTTP status. The rows have the same form as those of `rules.rs`.

use super::Kind::{Permanent, Quota, Throttled, Transient};
use super::Signal::{Overloaded, TimedOut, Unreachable};
use super::rule::Rule;
use super::rule::Sign::{Code, Flag, Message, Number, SqlState};

#[rustfmt::skip]
pub static DATABASE_RULES: &[Rule] = &[
    // PostgreSQL through pg, postgres or Bun, bare or inside Sequelize, TypeORM, Drizzle or Knex.
    Rule::new(Throttled, FULL, &[SqlState("53300")]),
    Rule::new(Quota, NO_SPACE, &[SqlState("53100")]),
    Rule::new(Transient, ROLLED_BACK, &[SqlState("40001|40P01|55P03")]).silent(),
    Rule::new(Transient, NOT_SERVING, &[SqlState("57P01|57P02|57P03|53200|08000|08003|08006")]).signals(Overloaded),
    // PgBouncer and Supavisor use a general state, and Prisma may pass on only the words.
    Rule::new(Throttled, FULL, &[Message("no more connections allowed*|*Max client connections reached*|\
        *max clients reached*|*sorry, too many clients already*")]),

    // MySQL and MariaDB, Prisma, MongoDB, SQLite, DynamoDB and Neo4j.
    Rule::new(Throttled, FULL, &[Code("ER_CON_COUNT_ERROR|ER_TOO_MANY_USER_CONNECTIONS|P2037|TooManyConnections")]),
    Rule::new(Throttled, "rate limit", &[Code("ER_USER_LIMIT_REACHED|SystemOverloadedError|RequestRateTooLarge")]),
    Rule::new(Transient, ROLLED_BACK, &[Code("ER_LOCK_DEADLOCK|ER_LOCK_WAIT_TIMEOUT|P2034|WriteConflict|LockTimeout|\
        SQLITE_BUSY*|SQLITE_LOCKED*|TransactionConflictException|Neo.TransientError.Transaction.Deadlock*")]).silent(),
    Rule::new(Transient, NOT_SERVING, &[Code("ER_SERVER_SHUTDOWN|NotWritablePrimary|NotPrimary*|PrimarySteppedDown|\
        ShutdownInProgress|InterruptedAtShutdown|InterruptedDueToReplStateChange")]).signals(Overloaded),

    // SQL Server, by the number of its error.
    Rule::new(Throttled, FULL, &[Code("EREQUEST|ELOGIN"), Number("10928|10929|40501")]),
    Rule::new(Transient, ROLLED_BACK, &[Code("EREQUEST"), Number("1205")]).silent(),
    Rule::new(Transient, NOT_SERVING, &[Code("EREQUEST|ELOGIN"), Number("40197|40613")]).signals(Overloaded),

    // Redis and Valkey, and so BullMQ.
    Rule::new(Throttled, FULL, &[Message("ERR max number of clients reached*")]),
    Rule::new(Quota, NO_SPACE, &[Message("OOM command not allowed*")]),
    Rule::new(Transient, NOT_SERVING, &[Message("LOADING Redis*|LOADING Valkey*|\
        BUSY Redis*|BUSY Valkey*|CLUSTERDOWN *|MASTERDOWN *|TRYAGAIN *|READONLY You can't*")]).signals(Overloaded),

    // etcd, and gRPC as Firestore, Spanner and Pub/Sub use it. Cloudflare's D1 and Durable Objects.
    Rule::new(Quota, NO_SPACE, &[Message("*etcdserver: mvcc: database space exceeded*")]),
    Rule::new(Permanent, "request larger than the limit", &[Message("*etcdserver: request is too large*")]),
    Rule::new(Transient, ROLLED_BACK, &[Message("10 ABORTED:*")]).silent(),
    Rule::new(Throttled, FULL, &[Message("*D1 DB is overloaded*")]),
    Rule::new(Quota, "daily limit reached", &[Message("*in Durable Objects free tier*")]),

    // The client's own pool had no connection to give, so nothing was sent.
    Rule::new(Throttled, FULL, &[Code("P2024|PGRST003|POOL_CONNLIMIT|POOL_ENQUEUELIMIT|KnexTimeoutError|\
        SequelizeConnectionAcquireTimeoutError|MongoWaitQueueTimeoutError")]),
    Rule::new(Throttled, FULL, &[Message("timeout exceeded when trying to connect|Queue limit reached.")]),

    // cockatiel's breaker, as in etcd3, and opossum's.
    Rule::new(Transient, "circuit breaker is open", &[Flag("isBrokenCircuitError")]).signals(Unreachable),
    Rule::new(Transient, "circuit breaker is open", &[Code("EOPENBREAKER")]).signals(Unreachable),

    Rule::new(Transient, "could not connect", &[Code("P1001|MongoServerSelectionError|MongooseServerSelectionError|\
        MongoPoolClearedError|NoLivingConnectionsError|CONNECT_TIMEOUT|ConnectionTimeoutError")]).signals(Unreachable),
    Rule::new(Transient, "timed out", &[Code("P1002|P1008|MongoNetworkTimeoutError|KafkaJSRequestTimeoutError")]).signals(TimedOut),
    Rule::new(Transient, "connection was lost", &[Code("P1017|PROTOCOL_CONNECTION_LOST|CONNECTION_CLOSED|ESOCKET|\
        MongoNetworkError|SocketClosedUnexpectedlyError|MaxRetriesPerRequestError")]),
    Rule::new(Transient, "connection was lost", &[Message("Connection terminated unexpectedly|\
        Connection terminated due to connection timeout")]),
    Rule::new(Transient, "marked as retryable", &[Code("TransientTransactionError|RetryableWriteError")]),
];

const FULL: &str = "too many connections";
const NO_SPACE: &str = "database is out of space";
/// It is about the rows that one call wanted, and no reason to slow the others.
const ROLLED_BACK: &str = "transaction met a conflict";
const NOT_SERVING: &str = "database is not serving";
