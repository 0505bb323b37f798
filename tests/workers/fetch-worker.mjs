import { classify, createLimiter } from "paceline";

const limiter = createLimiter({ concurrency: 1, maxAttempts: 3 });
const VENDOR = "http://127.0.0.1";

const post = (body) => ({ method: "POST", body });

async function describe(pending) {
  const response = await pending;
  const { status, url, redirected, headers } = response;
  const { kind } = await classify(response);
  const mark = headers.get("x-should-retry");
  return { status, url, redirected, mark, kind, text: await response.clone().text() };
}

const routes = {
  get: () => describe(limiter.fetch(VENDOR)),
  request: () => describe(limiter.fetch(new Request(VENDOR, post("order")))),
  stream: () => describe(limiter.fetch(VENDOR, post(new Response("order").body))),
  asOptions: () => describe(limiter.fetch(VENDOR, new Request(VENDOR, post("order")))),
  failure: () => limiter.fetch(VENDOR, post("order")).catch(classify),
  async chat() {
    const paceline = { idempotent: true, idleTimeout: 2000 };
    const body = JSON.stringify({ model: "m", stream: true, messages: [{ content: "Hi" }] });
    const response = await limiter.fetch(`${VENDOR}/v1/chat/completions`, {
      ...post(body),
      paceline,
    });
    const text = await response.text().catch(({ code }) => code ?? "broken");
    await scheduler.wait(10);
    return { text, failed: limiter.stats().requests.failed };
  },
  async abort() {
    const controller = new AbortController();
    const response = await limiter.fetch(VENDOR, { signal: controller.signal });
    controller.abort(new Error("why"));
    return [await response.text().catch(({ message }) => message), (await routes.get()).text];
  },
};

export default {
  async fetch(request) {
    const route = routes[new URL(request.url).pathname.slice(1)];
    return route ? Response.json(await route()) : limiter.fetch(VENDOR);
  },
};
