import assert from "node:assert/strict";
import { test } from "node:test";
import { createLimiter } from "paceline";
import { urlOf } from "../support/hosts.mjs";
import { failure, range, scenario, sleep } from "../support/scenario.mjs";
import { scriptedServer } from "../support/scripted-server.mjs";

const DAY = 86_400_000;
const EVENTS = "text/event-stream";
const LISTEN = { headers: { accept: EVENTS } };

/** A limiter on a server whose bodies stay open. `streams` has the controller of each. */
function streaming(options, type = `${EVENTS}; charset=utf-8`) {
  const streams = [];
  const fetch = async () => {
    const body = new ReadableStream({ start: (controller) => streams.push(controller) });
    return new Response(body, { headers: { "content-type": type } });
  };
  return { streams, ...createLimiter({ concurrency: 4, fetch, ...options }) };
}

const say = (stream, text) => stream.enqueue(new TextEncoder().encode(text));

/** How many of 12 such requests are open at once. */
async function openAtOnce(init, type) {
  const { fetch, streams } = streaming({}, type);
  const stop = new AbortController();
  const calls = range(12).map(() => fetch(urlOf("a"), { ...init, signal: stop.signal }));
  await sleep(5000);
  stop.abort();
  await Promise.allSettled(calls);
  return streams.length;
}

scenario("12 standing streams all open under a cap of 4", async () => {
  assert.equal(await openAtOnce(LISTEN), 12);
  const headers = { "mcp-method": "subscriptions/listen" };
  assert.equal(await openAtOnce({ method: "POST", headers, body: "{}" }), 12);
});

scenario("streamed answers and downloads count against the cap", async () => {
  assert.equal(await openAtOnce({ ...LISTEN, method: "POST", body: "{}" }), 4);
  assert.equal(await openAtOnce({ headers: { accept: "application/json" } }), 4);
  assert.equal(await openAtOnce(LISTEN, "application/json"), 4);
});

scenario("a standing stream may be silent for days, with no slot and no timer", async (clock) => {
  const { fetch, streams, stats } = streaming({ timeout: 1000 });
  const text = (await fetch(urlOf("a"), LISTEN)).text();
  for (const word of ["one", "two"]) {
    await sleep(DAY);
    assert.deepEqual([stats().requests.running, clock.pendingTimers], [0, 0]);
    say(streams[0], word);
  }
  streams[0].close();
  assert.equal(await text, "onetwo");
});

for (const [deadline, endsAt] of [
  ["idleTimeout", 1600],
  ["totalTimeout", 1000],
]) {
  scenario(`the ${deadline} that the user sets still ends a standing stream`, async (clock) => {
    const { fetch, streams } = streaming({ [deadline]: 1000 });
    const error = failure((await fetch(urlOf("a"), LISTEN)).text());
    await sleep(600);
    say(streams[0], "one");
    assert.match((await error).message, new RegExp(deadline));
    assert.equal(clock.elapsed, endsAt);
  });
}

scenario("the limiter's signal ends a standing stream", async () => {
  const stop = new AbortController();
  const error = failure(
    (await streaming({ signal: stop.signal }).fetch(urlOf("a"), LISTEN)).text(),
  );
  await sleep(DAY);
  stop.abort();
  assert.equal((await error).code, "ABORTED");
});

scenario("a standing stream does not keep its task from being found stalled", async (clock) => {
  const { run, fetch, streams } = streaming({ timeout: 1000 });
  const task = ({ signal }) => fetch(urlOf("a"), LISTEN).then(() => sleep(DAY, signal));
  assert.deepEqual([(await failure(run(task))).code, clock.elapsed], ["TIMEOUT", 1000]);
  streams[0].close();
});

scenario("a standing stream that nobody reads lends no slot beyond the cap", async () => {
  const { fetch, streams } = streaming({ concurrency: 1 });
  const standing = await fetch(urlOf("a"), LISTEN);
  const reader = standing.body.getReader();
  const first = reader.read();
  for (const _ of range(20)) streams[0].enqueue(new Uint8Array(2 ** 20));
  await first;
  await sleep(10);
  const answers = range(2).map(() => fetch(urlOf("a")));
  await sleep(5000);
  assert.equal(streams.length, 2);
  for (const answer of answers) await (await answer).body.cancel();
  await reader.cancel();
});

test("on Node, undici sets no limit of its own on a standing stream's silence", async (t) => {
  const { subscribe, unsubscribe } = process.getBuiltinModule("node:diagnostics_channel");
  const { url } = await scriptedServer(t, { headers: { "content-type": EVENTS } });
  const { fetch } = createLimiter({ concurrency: 1 });
  const requests = [];
  const note = ({ request }) => requests.push(request);
  subscribe("undici:request:create", note);
  t.after(() => unsubscribe("undici:request:create", note));
  await (await fetch(url, LISTEN)).text();
  assert.equal(requests[0].bodyTimeout, 0);
});

scenario("close ends a standing stream once the other work is done", async (clock) => {
  const { fetch, run, close } = streaming();
  const error = failure((await fetch(urlOf("a"), LISTEN)).text());
  await Promise.all([run(() => sleep(500)), close()]);
  assert.deepEqual([(await error).code, clock.elapsed], ["CLOSED", 500]);
});
