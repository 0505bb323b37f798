// Each way of running trivial tasks under a cap. Given the cap, a contender loads only its own
// library, and gives the function that runs one batch.

import { AsyncLocalStorage } from "node:async_hooks";

const identity = async (item) => item;
const readsSignal = async (item, _index, { signal }) => signal.aborted || item;
const paceline = () => import("paceline");
const defaultOf = async (name) => (await import(name)).default;

async function drain(iterable, valueIn) {
  const values = [];
  for await (const yielded of iterable) values.push(valueIn(yielded));
  return values;
}

/** A long-lived limiter that is handed every task at once. */
const oneByOne = (submit) => (items) =>
  Promise.all(items.map((item) => submit(async () => item, item)));

const batch =
  (name, options, worker = identity) =>
  async (cap) => {
    const map = (await paceline())[name];
    return (items) => map(items, cap, worker, options);
  };

const limiter = async (concurrency) => (await paceline()).createLimiter({ concurrency });

export const OURS = {
  mapLimit: batch("mapLimit"),
  mapSettled: batch("mapSettled"),
  "mapLimit, timeout and retries": batch("mapLimit", { timeout: 30_000, idempotent: true }),
  "mapLimit, reading signal": batch("mapLimit", undefined, readsSignal),
  "mapLimit, shared limiter": async (cap) => batch("mapLimit")(await limiter(cap)),
  async mapStream(cap) {
    const { mapStream } = await paceline();
    return (items) =>
      drain(mapStream(items, cap, identity, { ordered: true }), ({ value }) => value);
  },
  async "limiter.run"(cap) {
    const { run } = await limiter(cap);
    return oneByOne((task) => run(task));
  },
  async "limiter.run, priorities and tenants"(cap) {
    const { run } = await limiter(cap);
    return oneByOne((task, item) => run(task, { priority: item % 8, tenant: `t${item % 100}` }));
  },
};

const pMapOf = (worker) => async (concurrency) => {
  const pMap = await defaultOf("p-map");
  return (items) => pMap(items, worker, { concurrency });
};

export const PEERS = {
  "hand-written pool": (cap) => async (items) => {
    const values = new Array(items.length);
    let next = 0;
    async function work() {
      for (let index = next++; index < items.length; index = next++)
        values[index] = await identity(items[index]);
    }
    await Promise.all(Array.from({ length: Math.min(cap, items.length) }, work));
    return values;
  },
  "p-map": pMapOf(identity),
  "p-map + AbortController": pMapOf((item, index) =>
    readsSignal(item, index, new AbortController()),
  ),
  async "p-map + p-retry + p-timeout"(cap) {
    const [pRetry, pTimeout] = await Promise.all(["p-retry", "p-timeout"].map(defaultOf));
    const attempt = (item) => pTimeout(identity(item), { milliseconds: 30_000 });
    return pMapOf((item) => pRetry(() => attempt(item), { retries: 2 }))(cap);
  },
  async "async.mapLimit"(cap) {
    const { mapLimit } = await defaultOf("async");
    return (items) => mapLimit(items, cap, identity);
  },
  async pMapIterable(concurrency) {
    const { pMapIterable } = await import("p-map");
    return (items) => drain(pMapIterable(items, identity, { concurrency }), (value) => value);
  },
  async "p-limit"(cap) {
    const limit = (await defaultOf("p-limit"))(cap);
    return oneByOne((task) => limit(task));
  },
  /** What knowing the running task costs, which is how nested tasks avoid deadlock. */
  async "p-limit + AsyncLocalStorage"(cap) {
    const [limit, storage] = [(await defaultOf("p-limit"))(cap), new AsyncLocalStorage()];
    return oneByOne((task) => limit(() => storage.run(task, task)));
  },
  async "p-queue"(concurrency) {
    const queue = new (await defaultOf("p-queue"))({ concurrency });
    return oneByOne((task) => queue.add(task));
  },
};
