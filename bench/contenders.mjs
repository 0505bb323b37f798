// Each way of running trivial tasks under a cap. Given the cap, a contender loads only its own
// library, and gives the function that runs one batch.

import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const identity = async (item) => item;
const readsSignal = async (item, _index, { signal }) => signal.aborted || item;
const priority = (item) => item % 8;
/** The folder of another checkout, to time its build in place of this one. */
const build = process.env.PACELINE_BUILD;
const paceline = () =>
  build ? createRequire(resolve(build, "package.json"))("paceline") : import("paceline");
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

/** Asks once for each item. A waiting call keeps each scope from being forgotten. */
const statsOver = (scopes) => async (cap) => {
  const { pause, run, stats } = await limiter(cap);
  pause();
  for (let scope = 0; scope < scopes; scope++) void run(identity, { scope: `s${scope}` });
  return async (items) => items.map(() => stats());
};

export const OURS = {
  mapLimit: batch("mapLimit"),
  mapSettled: batch("mapSettled"),
  "mapLimit, timeout and retries": batch("mapLimit", { timeout: 30_000, idempotent: true }),
  "mapLimit, reading signal": batch("mapLimit", undefined, readsSignal),
  "mapLimit, shared limiter": async (cap) => batch("mapLimit")(await limiter(cap)),
  "mapLimit, priority": batch("mapLimit", { priority }),
  "mapLimit, priority, onProgress": batch("mapLimit", { priority, onProgress() {} }),
  "stats, 1 scope": statsOver(1),
  "stats, 10,000 scopes": statsOver(10_000),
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
  /** What any `run` must do to keep its submitter's context and to know of nested tasks. */
  "least queue"(cap) {
    const storage = new AsyncLocalStorage();
    let [first, last, running] = [undefined, undefined, 0];
    function start(call) {
      storage.enterWith(call);
      call.task().then((value) => {
        call.resolve(value);
        running--;
        startNext();
      });
    }
    function startNext() {
      const call = first;
      if (!call || running === cap) return;
      first = call.next;
      call.next = undefined;
      running++;
      call.context.runInAsyncScope(start, undefined, call);
    }
    return oneByOne((task) => {
      const call = {
        task,
        context: new AsyncResource("task"),
        resolve: undefined,
        next: undefined,
      };
      last = first ? (last.next = call) : (first = call);
      const promise = new Promise((resolve) => (call.resolve = resolve));
      startNext();
      return promise;
    });
  },
  async "p-queue"(concurrency) {
    const queue = new (await defaultOf("p-queue"))({ concurrency });
    return oneByOne((task) => queue.add(task));
  },
};
