// One isolate of a fleet of Workers, and the Durable Object that they share.
import { env } from "cloudflare:workers";
import { createLimiter, mapLimit } from "paceline";
import { durableObjectStore, PacelineStore } from "paceline/cloudflare";

const store = durableObjectStore(env.STORE, { name: "vendor" });
const limiter = createLimiter({ ...env.LIMITS, store });

export class EvictableStore extends PacelineStore {
  constructor(state) {
    super(state);
    this.state = state;
  }

  fetch(request) {
    if (request.url.endsWith("/evict")) this.state.abort();
    return super.fetch(request);
  }
}

async function get(path, call) {
  const response = await call.fetch(`http://vendor/${env.ID}/${path}`);
  await response.text();
  return response.status;
}

const routes = {
  batch: (count) => mapLimit(Array(count).keys(), limiter, (item, _, call) => get(item, call)),
  /** Answers while its calls are still running, so that the runtime drops them. */
  async desert(count) {
    const never = () => new Promise(() => {});
    await new Promise((started) => mapLimit(Array(count), limiter, () => never(started())));
    return "gone";
  },
  evict() {
    const stub = env.STORE.get(env.STORE.idFromName("vendor"));
    return stub.fetch("http://store/evict").catch(() => "evicted");
  },
};

export default {
  async fetch(request) {
    const [, route, count] = new URL(request.url).pathname.split("/");
    return Response.json(await routes[route](Number(count)));
  },
};
