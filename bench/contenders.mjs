// Each way of running trivial tasks under a cap. A contender loads only its own library.

const identity = async (item) => item;
const readsSignal = async (item, _index, { signal }) => signal.aborted || item;
const paceline = () => import("paceline");
const defaultOf = async (name) => (await import(name)).default;

async function drain(iterable) {
  const values = [];
  for await (const value of iterable) values.push(value);
  return values;
}

const batch =
  (name, options, worker = identity) =>
  async () => {
    const map = (await paceline())[name];
    return (items, cap) => map(items, cap, worker, options);
  };

const oneByOne = (optionsOf) => async () => {
  const { createLimiter } = await paceline();
  return (items, concurrency) => {
    const { run } = createLimiter({ concurrency });
    return Promise.all(items.map((item) => run(async () => item, optionsOf?.(item))));
  };
};

export const OURS = {
  mapLimit: batch("mapLimit"),
  mapSettled: batch("mapSettled"),
  "mapLimit, timeout and retries": batch("mapLimit", { timeout: 30_000, idempotent: true }),
  "mapLimit, reading signal": batch("mapLimit", undefined, readsSignal),
  async "mapLimit, shared limiter"() {
    const { createLimiter, mapLimit } = await paceline();
    return (items, concurrency) => mapLimit(items, createLimiter({ concurrency }), identity);
  },
  async mapStream() {
    const { mapStream } = await paceline();
    return (items, cap) => drain(mapStream(items, cap, identity, { ordered: true }));
  },
  "limiter.run": oneByOne(),
  "limiter.run, priorities and tenants": oneByOne((item) => ({
    priority: item % 8,
    tenant: `t${item % 100}`,
  })),
};

export const PEERS = {
  "hand-written pool": async () => async (items, cap) => {
    const values = new Array(items.length);
    let next = 0;
    async function work() {
      for (let index = next++; index < items.length; index = next++)
        values[index] = await identity(items[index]);
    }
    await Promise.all(Array.from({ length: Math.min(cap, items.length) }, work));
    return values;
  },
  async "p-map"() {
    const pMap = await defaultOf("p-map");
    return (items, concurrency) => pMap(items, identity, { concurrency });
  },
  async "p-map + AbortController"() {
    const pMap = await defaultOf("p-map");
    const worker = (item, index) => readsSignal(item, index, new AbortController());
    return (items, concurrency) => pMap(items, worker, { concurrency });
  },
  async "async.mapLimit"() {
    const { mapLimit } = await defaultOf("async");
    return (items, cap) => mapLimit(items, cap, identity);
  },
  async "p-map + p-retry + p-timeout"() {
    const [pMap, pRetry, pTimeout] = await Promise.all(
      ["p-map", "p-retry", "p-timeout"].map(defaultOf),
    );
    const worker = (item) =>
      pRetry(() => pTimeout(identity(item), { milliseconds: 30_000 }), { retries: 2 });
    return (items, concurrency) => pMap(items, worker, { concurrency });
  },
  async pMapIterable() {
    const { pMapIterable } = await import("p-map");
    return (items, concurrency) => drain(pMapIterable(items, identity, { concurrency }));
  },
  async "p-limit"() {
    const pLimit = await defaultOf("p-limit");
    return (items, cap) => {
      const limit = pLimit(cap);
      return Promise.all(items.map((item) => limit(async () => item)));
    };
  },
  async "p-queue"() {
    const PQueue = await defaultOf("p-queue");
    return (items, concurrency) => {
      const queue = new PQueue({ concurrency });
      return Promise.all(items.map((item) => queue.add(async () => item)));
    };
  },
};
