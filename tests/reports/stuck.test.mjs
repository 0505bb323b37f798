// Jobs that are stuck or slow. Each test reads only what the job's user would see.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { progressBar } from "paceline/node";
import { mockVendor } from "paceline/testing";
import { never, range, scenario, sleep } from "../support/scenario.mjs";

/** Everything that the progress bar prints. Each item makes a request, and then does `after`. */
async function output(count, vendorOptions, { after, ...options } = {}) {
  let text = "";
  const vendor = mockVendor({ latency: 100, ...vendorOptions });
  const limiter = createLimiter({ concurrency: 8, fetch: vendor.fetch });
  const worker = async (id, _index, call) => {
    const response = await call.fetch(`https://api.test/items/${id}`);
    const body = await response.text();
    if (!response.ok) throw Object.assign(new Error(body), { status: response.status });
    await after?.(id, call.signal);
  };
  await mapSettled(range(count), limiter, worker, {
    key: (id) => `doc-${id}`,
    onProgress: progressBar({ stream: { write: (line) => (text += line) } }),
    ...options,
  });
  return text;
}

scenario("a deadlocked worker is named while it hangs, and blamed at the end", async () => {
  const after = (id, signal) => id >= 20 && sleep(1e9, signal);
  const text = await output(28, {}, { after });
  assert.match(text, /^20\/28, .*oldest: item doc-20, 10s, in the worker's own code$/m);
  assert.match(text, /^8 failed, the first with: the attempt ran past its timeout/m);
  assert.match(text, /^Workers ran out of time in their own code\./m);
  assert.doesNotMatch(text, /raise|ETA/);
});

scenario("a slow database shows as the workers' own time", async () => {
  const text = await output(200, {}, { after: () => sleep(900) });
  assert.match(text, /^Calls: 10% at the provider, 90% in the workers' own code\.$/m);
  assert.match(text, /^To go faster: speed up what the workers do between requests\.$/m);
});

scenario("a database with one connection shows as a queue inside the workers", async () => {
  let turn = Promise.resolve();
  const text = await output(200, {}, { after: () => (turn = turn.then(() => sleep(200))) });
  assert.match(text, /as if queueing for something that the workers use/);
  assert.doesNotMatch(text, /raise/);
});

scenario("a database that is down is the first line of the summary, with no advice", async () => {
  const after = () => Promise.reject(new Error("connect ECONNREFUSED 127.0.0.1:5432"));
  const text = await output(50, {}, { after });
  assert.match(text, /took \S+\n50 failed, the first with: connect ECONNREFUSED 127.0.0.1:5432\n/);
  assert.doesNotMatch(text, /To go faster/);
});

scenario("a bad key is named, and is not printed", async () => {
  const body = "Incorrect API key provided: sk-abcdefgh12345678";
  const text = await output(500, { faults: () => ({ status: 401, body }) });
  assert.match(text, /took \S+\n\d+ failed, the first with: .*401/);
  assert.match(text, /^The provider refuses the key\.$/m);
  assert.doesNotMatch(text, /sk-abc|To go faster/);
});

scenario("a hung request is named with its host, and has no ETA", async () => {
  const text = await output(40, { faults: ({ path }) => (path === "/items/7" ? "hang" : 200) });
  assert.match(
    text,
    /^39\/40, .*oldest: item doc-7, 1m00s, waiting for https:\/\/api.test to answer$/m,
  );
  assert.match(text, /a shorter timeout would end them sooner/);
  assert.doesNotMatch(text, /ETA|raise/);
});

scenario("a limit is given with its figure, and keeps its ETA", async () => {
  const text = await output(900, { limits: [{ requests: 10 }] });
  assert.match(text, /ETA \d/);
  assert.match(text, /^Time: \d+% at the provider's limit/m);
  assert.match(text, /^Limit of https:\/\/api.test: [\d.]+ calls a second/m);
  assert.doesNotMatch(text, /raise concurrency/);
});

for (const count of [40, 2000]) {
  scenario(`a server with two slots is said to be queueing, after ${count} calls`, async () => {
    const text = await output(count, { workers: 2 });
    assert.match(text, /as if queueing at the server|sparing a slow server/);
    assert.doesNotMatch(text, /raise concurrency/);
  });
}

scenario("a server whose times only vary is not said to be queueing", async () => {
  const text = await output(400, { latency: ({ index }) => 100 + ((index * 7919) % 2000) });
  assert.match(text, /^To go faster: raise concurrency above 8; nothing was refused\.$/m);
});

scenario("an outage is shown with the provider's last answer", async () => {
  const text = await output(40, { outages: [{ to: 25_000, fault: 502 }] });
  assert.match(text, /^0\/40, .*https:\/\/api.test: HTTP 502$/m);
});

scenario("work that ignores its signal is said to", async () => {
  const text = await output(20, {}, { after: never, timeout: 30_000 });
  assert.match(text, /ignoring its signal|pass call\.signal/);
});
