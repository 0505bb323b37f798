import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { createLimiter, mapSettled } from "paceline";
import { collectGarbage } from "../support/garbage.mjs";
import { failure, range, scenario, sleep } from "../support/scenario.mjs";
import { scriptedServer } from "../support/scripted-server.mjs";

const [KIB, MIB] = [1024, 1024 * 1024];

/** A `fetch` whose bodies have as many bytes as their URL says, with a count of those it has given. */
function downloads(chunk = 64 * KIB) {
  const seen = { given: 0, open: 0, peak: 0 };
  seen.fetch = async (url) => {
    let left = Number(url);
    seen.peak = Math.max(seen.peak, ++seen.open);
    function pull(controller) {
      const length = Math.min(chunk, left);
      seen.given += length;
      controller.enqueue(new Uint8Array(length));
      if ((left -= length) > 0) return;
      seen.open--;
      controller.close();
    }
    const cancel = () => void seen.open--;
    return new Response(new ReadableStream({ pull, cancel }, { highWaterMark: 0 }));
  };
  return seen;
}

const sizeOf = async (response) => (await response.arrayBuffer()).byteLength;

/** How many MiB three large bodies are read ahead by. With no others about, that is 48. */
async function room() {
  const server = downloads();
  const { fetch } = createLimiter({ concurrency: 3, fetch: server.fetch });
  const responses = await Promise.all(range(3).map(() => fetch(99 * MIB)));
  await sleep(1);
  await Promise.all(responses.map(({ body }) => body.cancel()));
  return server.given / MIB;
}

beforeEach(collectGarbage);

for (const [count, size, chunk] of [
  [40, 15 * MIB, 64 * KIB],
  [200, 2 * MIB, MIB],
]) {
  scenario(`${count} unread bodies on two limiters share one bound, and all arrive`, async () => {
    const server = downloads(chunk);
    const limiters = range(2).map(() => createLimiter({ concurrency: 4, fetch: server.fetch }));
    const responses = await Promise.all(range(count).map((n) => limiters[n % 2].fetch(size)));
    await sleep(5000);
    assert.ok(server.given <= 80 * MIB, `${server.given / MIB} MiB`);
    for (const response of responses) assert.equal(await sizeOf(response), size);
    assert.equal(await room(), 48);
  });
}

scenario("bodies that are piped at once and read later do not hold up the rest", async (clock) => {
  const { fetch } = createLimiter({ concurrency: 4, fetch: downloads().fetch });
  const piped = async () => (await fetch(4 * MIB)).body.pipeThrough(new TransformStream());
  const streams = await Promise.all(range(40).map(piped));
  assert.ok(clock.elapsed <= 10_000, `${clock.elapsed} ms`);
  for (const stream of streams) assert.equal(await sizeOf(new Response(stream)), 4 * MIB);
});

scenario("16 slow downloads stay within the bound, and within a cap of 8", async () => {
  const server = downloads();
  const warnings = [];
  const onEvent = ({ type, code }) => type === "warning" && warnings.push(code);
  const { fetch } = createLimiter({ concurrency: 8, fetch: server.fetch, onEvent });
  let [taken, most] = [0, 0];
  async function download() {
    let reads = 0;
    for await (const { length } of (await fetch(20 * MIB)).body) {
      most = Math.max(most, server.given - (taken += length));
      await sleep(++reads % 100 === 0 ? 3000 : 100);
    }
  }
  await Promise.all(range(16).map(download));
  assert.deepEqual([taken, server.peak, warnings], [16 * 20 * MIB, 8, []]);
  assert.ok(most <= 50 * MIB, `${most / MIB} MiB`);
});

scenario(
  "small answers that nobody reads pass large ones that use the whole bound",
  async (clock) => {
    const { fetch } = createLimiter({ concurrency: 5, fetch: downloads().fetch });
    const large = await Promise.all(range(4).map(() => fetch(99 * MIB)));
    await sleep(1);
    await Promise.all(range(50).map(() => fetch(10 * KIB)));
    assert.equal(clock.elapsed, 1);
    await Promise.all(large.map(({ body }) => body.cancel()));
  },
);

scenario("a body that has lost its slot is still ended by its signal", async () => {
  const [server, controller] = [downloads(), new AbortController()];
  const { fetch } = createLimiter({ concurrency: 1, fetch: server.fetch });
  const response = await fetch(99 * MIB, { signal: controller.signal });
  await sleep(5000);
  controller.abort("why");
  assert.deepEqual([server.open, await failure(response.text())], [0, "why"]);
});

test("bodies that are dropped unread give their part back", async (t) => {
  const { url } = await scriptedServer(t, { body: Buffer.alloc(8 * MIB) });
  const limiter = createLimiter({ concurrency: 12, signal: new AbortController().signal });
  await mapSettled(range(12), limiter, (_item, _index, call) => call.fetch(url)).then(String);
  while (limiter.stats().running > 0) await sleep(50);
  for (const _ of range(5)) await collectGarbage();
  assert.equal(await room(), 48);
});
