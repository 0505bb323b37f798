import { durableObjectStore, PacelineStore } from "paceline/cloudflare";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The real Durable Object class behind a network made of timers, for use on fake time. */
export class SimulatedStore {
  storage = new Map();
  alarmAt = undefined;
  exchanges = 0;
  writes = 0;
  /** Sees each request that arrives, as text. */
  onRequest = undefined;
  /** For every replica: "up", "down" (an error at once) or "silent". */
  state = "up";
  #object;

  constructor() {
    this.evict();
  }

  /** One replica's way in. Its `state` cuts off that replica alone. */
  connect({ latency = () => 1, ...options } = {}) {
    const line = { state: "up" };
    const travel = async () => {
      if (this.state === "down" || line.state === "down") throw new Error("connection refused");
      await sleep(latency());
      if (this.state === "silent" || line.state === "silent") await new Promise(() => {});
    };
    const fetch = async (_url, { body }) => {
      await travel();
      this.exchanges++;
      this.onRequest?.(body);
      const answer = await this.#object.fetch({ json: async () => JSON.parse(body) });
      const text = await answer.text();
      await travel();
      return { ok: answer.ok, text: async () => text };
    };
    const namespace = { idFromName: (name) => name, get: () => ({ fetch }) };
    line.store = durableObjectStore(namespace, { name: "test", ...options });
    return line;
  }

  /** The reply to a request that arrives at once. */
  async ask(request) {
    return (await this.#object.fetch({ json: async () => request })).json();
  }

  /** Loses what is in memory. */
  evict() {
    const { storage } = this;
    this.#object = new PacelineStore({
      storage: {
        list: async () => structuredClone(storage),
        put: async (key, value) => {
          this.writes++;
          storage.set(key, structuredClone(value));
        },
        delete: async (key) => storage.delete(key),
        deleteAll: async () => storage.clear(),
        setAlarm: async (time) => (this.alarmAt = time),
      },
    });
  }

  /** Loses everything. */
  wipe() {
    this.storage.clear();
    this.evict();
  }

  ringAlarm() {
    this.alarmAt = undefined;
    return this.#object.alarm();
  }
}
