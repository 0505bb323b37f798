import { backend, createLimiter, mapLimit, mapSettled } from "paceline";

const limiter = createLimiter({ concurrency: 4 });
const VENDOR = "http://127.0.0.1";

const range = (length) => Array.from({ length }, (_, index) => index);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function read(fetcher, path, signal) {
  const response = await fetcher(`${VENDOR}/${path}`, { signal });
  await response.text();
  return response.status;
}

const ways = {
  fetch: (path) => read(limiter.fetch, path),
  run: (path) => limiter.run(({ signal }) => read(fetch, path, signal)),
  batch: async (path) => (await mapLimit(range(3), limiter, () => read(limiter.fetch, path)))[2],
  nested: (path) => limiter.run((call) => call.run((inner) => read(inner.fetch, path))),
};

const routes = {
  call: (way, path) => ways[way](path),
  /** Returns with calls running and queued, whose timers and `finally` blocks then never run. */
  async leave(way, path) {
    for (const _ of range(6)) void ways[way](path);
    await sleep(100);
    return limiter.stats().running;
  },
  timeout: () =>
    limiter
      .run(({ signal }) => read(fetch, "slow", signal), { timeout: 300 })
      .catch(({ code }) => code),
  many: async () => (await Promise.all(range(12_000).map((id) => limiter.run(() => id)))).length,
  async subrequests() {
    const worker = (item) => {
      if (item >= 5) throw new Error("Too many subrequests by single Worker invocation.");
    };
    const outcomes = await mapSettled(range(30), limiter, worker, { idempotent: true });
    return [outcomes[5].kind, outcomes[29].reason.cause.code];
  },
  async context(name) {
    const { AsyncLocalStorage } = process.getBuiltinModule("node:async_hooks");
    const storage = new AsyncLocalStorage();
    const inner = () => sleep(20).then(() => storage.getStore());
    return storage.run(name, () => limiter.run(() => limiter.run(inner)));
  },
  state: () => ({
    backend: backend(),
    hasProcess: typeof process === "object",
    ...limiter.stats(),
  }),
};

export default {
  async fetch(request) {
    const [route, ...args] = new URL(request.url).pathname.slice(1).split("/");
    return Response.json(await routes[route](...args));
  },
};
