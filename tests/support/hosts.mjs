import { sleep } from "./scenario.mjs";

export const urlOf = (host, path = "") => `http://${host}.invalid/${path}`;

export const reply = (status = 200, headers = {}, body = null) =>
  new Response(body, { status, headers });

export const refusal = (seconds) => reply(429, { "retry-after": `${seconds}` });

export const spent = () =>
  Response.json({ error: { code: "insufficient_quota" } }, { status: 429 });

/**
 * A `fetch` for any number of hosts. `answer(host, path)` may give a Response; otherwise it is a 200.
 * `sends` has each request's host, start and end, and `peak` the most open at once, by host and in all.
 */
export function hosts(answer = () => undefined, latency = 100) {
  const [sends, open, peak] = [[], {}, {}];
  const count = (name, step) =>
    (peak[name] = Math.max(peak[name] ?? 0, (open[name] = (open[name] ?? 0) + step)));
  async function fetch(input, init) {
    const { hostname, pathname } = new URL(input.url ?? input);
    const send = { host: hostname.split(".")[0], at: performance.now() };
    sends.push(send);
    for (const name of [send.host, "all"]) count(name, 1);
    try {
      await sleep(latency, init?.signal);
      return (await answer(send.host, pathname.slice(1))) ?? reply();
    } finally {
      send.endedAt = performance.now();
      for (const name of [send.host, "all"]) count(name, -1);
    }
  }
  return { fetch, sends, peak, sendsTo: (host) => sends.filter((send) => send.host === host) };
}

/** Wraps workers, and notes how many have begun and not ended. */
export function census() {
  const seen = { live: 0, peak: 0, runs: 0 };
  seen.of =
    (worker) =>
    async (...args) => {
      seen.runs++;
      seen.peak = Math.max(seen.peak, ++seen.live);
      try {
        return await worker(...args);
      } finally {
        seen.live--;
      }
    };
  return seen;
}
