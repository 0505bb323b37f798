// A limiter that lives as long as its service: trickles, idle hours, open streams and odd 429s.

import assert from "node:assert/strict";
import { createLimiter } from "paceline";
import { range, scenario, sleep } from "../support/scenario.mjs";

const [SECOND, HOUR] = [1000, 3_600_000];

const refusal = (seconds) => ({ status: 429, headers: seconds ? { "retry-after": seconds } : {} });

/** There is no limit. `script[path]` lists the answers that come before a path's first 200. */
function setUp(script) {
  const streams = [];
  async function fetch(input) {
    const path = new URL(input.url ?? input).pathname.slice(1);
    await sleep(50);
    const start = (stream) => streams.push(stream);
    return new Response(path === "stream" ? new ReadableStream({ start }) : null, {
      ...script[path]?.shift(),
    });
  }
  const limiter = createLimiter({ concurrency: 64, fetch });
  /** Resolves with the time that a success took. */
  async function get(path) {
    const startedAt = performance.now();
    const response = await limiter.fetch(`http://vendor.test/${path}`);
    await response.text();
    assert.equal(response.status, 200);
    return performance.now() - startedAt;
  }
  async function besideAStream(work) {
    const stream = get("stream");
    await sleep(SECOND);
    try {
      return await work();
    } finally {
      streams[0].close();
      await stream;
    }
  }
  async function trickle(count, every) {
    const calls = [];
    for (const index of range(count)) {
      calls.push(get(`drop${index}`));
      await sleep(every);
    }
    return Promise.all(calls);
  }
  const burst = async (count) =>
    Math.max(...(await Promise.all(range(count).map((index) => get(`burst${index}`)))));
  return { get, besideAStream, trickle, burst };
}

for (const [name, hint] of [
  ["bare 429s", undefined],
  ["429s with Retry-After: 1", 1],
]) {
  scenario(`three ${name} beside an endless stream hold no call for over 70 s`, async () => {
    const script = { a: [refusal(hint)], b: [refusal(hint)], c: [refusal(hint)] };
    const { get, besideAStream, burst } = setUp(script);
    await besideAStream(async () => {
      for (const path of ["a", "b", "c"]) {
        assert.ok((await get(path)) < 70 * SECOND, path);
        await sleep(SECOND);
      }
      assert.ok((await burst(200)) < 70 * SECOND);
      assert.ok((await burst(200)) < 2 * SECOND);
    });
  });

  scenario(`a last attempt after ${name} waits a minute at most for a stream`, async () => {
    const { get, besideAStream } = setUp({ a: [refusal(hint), refusal(hint)] });
    await besideAStream(async () => {
      const last = get("a");
      await sleep(10 * SECOND);
      assert.ok((await get("fresh")) < SECOND, "it holds up no other call");
      assert.ok((await last) < 75 * SECOND);
    });
  });

  scenario(`${name} for one call in an hour's trickle delay no other by over 5 s`, async () => {
    const { trickle } = setUp({ drop720: [refusal(hint), refusal(hint)] });
    const times = await trickle(800, 5 * SECOND);
    const [refused] = times.splice(720, 1);
    assert.ok(refused < 70 * SECOND, `${refused} ms`);
    assert.ok(Math.max(...times) < 5 * SECOND, `${Math.max(...times)} ms`);
  });

  scenario(`the pace of a trickle with two ${name} is not taken for the limit`, async () => {
    const { trickle, burst } = setUp({ drop30: [refusal(hint)], burst0: [refusal(hint)] });
    await trickle(60, 10 * SECOND);
    assert.ok((await burst(500)) < 5 * SECOND);
  });
}

scenario("a pace that has held no call back for an hour is dropped", async () => {
  const script = Object.fromEntries(range(3).map((index) => [`drop${index}`, [refusal(1)]]));
  const { trickle, burst } = setUp(script);
  await trickle(HOUR / (10 * SECOND), 10 * SECOND);
  assert.ok((await burst(500)) < 2 * SECOND);
});

scenario("a budget that is spent for ten minutes fails a call at once, stream or no", async () => {
  const headers = { ratelimit: '"d";r=0;t=600', "ratelimit-policy": '"d";q=100;w=600' };
  const { get, besideAStream } = setUp({ spent: [{ headers }] });
  await besideAStream(async () => {
    await get("spent");
    const startedAt = performance.now();
    await assert.rejects(get("next"), { code: "WAIT_TOO_LONG" });
    assert.ok(performance.now() - startedAt < SECOND);
  });
});
