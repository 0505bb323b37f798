// A body that fails is that failure everywhere: for retries, the scope, pools, stats and events.
import assert from "node:assert/strict";
import { test } from "node:test";
import { mapSettled } from "paceline";
import { memoryCheckpoint } from "paceline/testing";
import { chat, modelBatch } from "../support/models.mjs";
import { pooled } from "../support/pool.mjs";
import { assertWithin, failure, range, scenario, sleep } from "../support/scenario.mjs";
import { limitedVendor } from "../support/vendor.mjs";

const STREAM = { latency: 100, stream: { chunks: 10, every: 100 } };
const streamed = () => chat({ stream: true });
const lost = (outcomes) => outcomes.filter(({ ok }) => !ok).length;

function streams(vendorOptions, limiterOptions) {
  const batch = modelBatch({ ...STREAM, ...vendorOptions }, { concurrency: 16, ...limiterOptions });
  const read = async () => (await batch.limiter.fetch(batch.url, streamed())).text();
  return {
    ...batch,
    read,
    run: (count, options) => mapSettled(range(count), batch.limiter, read, options),
  };
}

for (const inBody of [429, 503, "cut", "stall", "end"]) {
  for (const after of [0, 3]) {
    scenario(
      `45 s of ${inBody} after ${after} words lose nothing, and hold the scope`,
      async () => {
        const outages = [{ from: 5000, to: 50_000, fault: { inBody, after } }];
        const { run, vendor } = streams({ outages }, { idleTimeout: 3000 });
        assert.equal(lost(await run(300, { idempotent: true })), 0);
        assertWithin(vendor.count() - 300, 1, 60, "the failed streams");
      },
    );
  }

  scenario(`${inBody} after some words is a failure in stats and events`, async () => {
    const { read, limiter, events } = streams(
      { faults: [{ inBody, after: 3 }] },
      { idleTimeout: 3000 },
    );
    await read().catch(() => {});
    await read();
    await sleep(1);
    const { succeeded, failed } = limiter.stats().requests;
    const kinds = events.filter(({ type }) => type === "outcome").map(({ kind }) => kind);
    assert.deepEqual(
      [succeeded, failed, kinds],
      [1, 1, [inBody === 429 ? "throttled" : "transient", "ok"]],
    );
  });
}

scenario("a download that breaks is counted as a failure too", async () => {
  const { get, limiter } = limitedVendor({ faults: ["cut"] });
  await failure((await get()).text());
  await sleep(1);
  assert.partialDeepStrictEqual(limiter.stats().requests, { succeeded: 0, failed: 1 });
});

scenario(
  "the first word is handed over as it arrives, and a finish is not waited for",
  async (clock) => {
    const { limiter, url } = streams();
    const reader = (await limiter.fetch(url, streamed())).body.getReader();
    await reader.read();
    assertWithin(clock.elapsed, 200, 201);
    await reader.cancel();
    await sleep(1);
    assert.partialDeepStrictEqual(limiter.stats().requests, { succeeded: 1, failed: 0 });
  },
);

scenario("timeout covers the headers, and idleTimeout the wait for a first word", async (clock) => {
  const slow = { stream: { chunks: 1, every: 5000 } };
  assert.match(await streams(slow, { timeout: 1000, idleTimeout: 6000 }).read(), /DONE/);
  const startedAt = clock.elapsed;
  const { message } = await failure(streams(slow, { idleTimeout: 2000, maxAttempts: 1 }).read());
  assert.match(message, /idleTimeout of 2000/);
  assertWithin(clock.elapsed - startedAt, 2100, 2110);
});

scenario("keep-alive comments put idleTimeout off, as they do later in a stream", async () => {
  async function* pieces() {
    for (const _ of range(10)) yield sleep(900).then(() => ": working\n\n");
    yield "data: [DONE]\n\n";
  }
  const body = () => ReadableStream.from(pieces()).pipeThrough(new TextEncoderStream());
  const fetch = async () =>
    new Response(body(), { headers: { "content-type": "text/event-stream" } });
  assert.match(await streams({}, { timeout: 1000, maxAttempts: 1, fetch }).read(), /DONE/);
});

scenario("an abort while an answer is held ends it, and frees its slot", async () => {
  const { limiter, url, vendor } = streams({ faults: [{ inBody: "stall" }] });
  const controller = new AbortController();
  setTimeout(() => controller.abort("why"), 1000);
  assert.equal(
    await failure(limiter.fetch(url, { ...streamed(), signal: controller.signal })),
    "why",
  );
  await sleep(1);
  assert.deepEqual([vendor.inFlight, limiter.stats().running], [0, 0]);
});

for (const [inBody, sends] of [
  [429, 2],
  [503, 1],
  ["cut", 1],
]) {
  scenario(
    `a plain POST is sent ${sends} times after ${inBody} in place of its answer`,
    async () => {
      const { read, vendor } = streams({ faults: [{ inBody }] }, { idempotent: undefined });
      await read().catch(() => {});
      assert.equal(vendor.count(), sends);
    },
  );
}

scenario("an error in place of an answer is never a result in a checkpoint", async () => {
  const options = { checkpoint: memoryCheckpoint(), job: "job", key: String };
  assert.equal(lost(await streams({ faults: () => ({ inBody: 400 }) }).run(3, options)), 3);
  const { run, vendor } = streams();
  assert.deepEqual([lost(await run(3, options)), vendor.count()], [0, 3]);
});

scenario("GraphQL's throttle is resent, even without idempotent", async () => {
  const { get, vendor } = limitedVendor({
    faults: [{ inBody: 429 }],
    reply: () => ({ data: { a: 1 } }),
  });
  const response = await get("graphql", { method: "POST", body: '{"query":"{ a }"}' });
  assert.deepEqual([await response.json(), vendor.count()], [{ data: { a: 1 } }, 2]);
});

scenario("a worker keeps what it makes of a request that timed out between attempts", async () => {
  const { get, limiter } = limitedVendor({ faults: () => 503 });
  const work = () => get("", { paceline: { totalTimeout: 100 } }).catch(() => "fallback");
  assert.equal((await mapSettled([0], limiter, work))[0].value, "fallback");
});

scenario("errors in place of an answer cost a budget nothing", async () => {
  const spent = async (faults) => {
    const { run, limiter } = streams({ faults }, { budget: { limit: 1e6 } });
    await run(1);
    return limiter.stats().spent;
  };
  assert.equal(await spent([{ inBody: 503 }, { inBody: 429 }]), await spent([]));
});

test("with no onEvent, the warning of a limiter's idempotent goes to the console", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const faults = () => ({ inBody: "end", after: 1 });
  await streams({ faults, latency: 0, stream: undefined }, { onEvent: undefined }).run(2);
  assert.equal(warn.mock.callCount(), 1);
  assert.match(warn.mock.calls[0].arguments[0], /set idempotent: true on its batch/);
});

scenario("a value made after a 401 is not done", async () => {
  const { get, limiter } = limitedVendor({ faults: [401] });
  const [{ ok, kind }] = await mapSettled([0], limiter, async () => (await get()).text());
  assert.deepEqual([ok, kind], [false, "permanent"]);
});

scenario("one warning says when only the limiter is idempotent", async () => {
  const warnings = async (faults, options) => {
    const { run, events } = streams({ faults });
    await run(4, options);
    return events.filter(({ type }) => type === "warning").map(({ code }) => code);
  };
  const late = Array(2).fill({ inBody: "cut", after: 3 });
  assert.deepEqual(await warnings(late), ["NOT_IDEMPOTENT"]);
  assert.deepEqual(await warnings(late, { idempotent: true }), []);
  assert.deepEqual(await warnings([{ inBody: 400, after: 3 }]), []);
});

for (const after of [0, 3]) {
  scenario(`a member that always fails after ${after} words has served nothing`, async () => {
    const members = { a: { ...STREAM, faults: () => ({ inBody: "stall", after }) }, b: STREAM };
    const { limiter, post } = pooled(members, { concurrency: 4, timeout: 2000 });
    const read = async () => (await post("chat/completions", streamed())).text();
    assert.equal(lost(await mapSettled(range(100), limiter, read, { idempotent: true })), 0);
    const [{ served, failed }] = limiter.stats().members;
    assert.equal(served, 0);
    assertWithin(failed, 1, 20);
  });
}

const tooLong = () => ({ status: 400, body: { error: { code: "context_length_exceeded" } } });

scenario(
  "a prompt that is too long is tried once on each other model, a standby's too",
  async () => {
    const withModel = (model, standby) => ({
      faults: tooLong,
      member: { body: { model }, standby },
    });
    const members = {
      a: { faults: tooLong },
      b: withModel("m"),
      c: withModel("large"),
      d: withModel("largest", true),
    };
    const { post, vendors } = pooled(members);
    const models = () =>
      Object.values(vendors).flatMap(({ requests }) => requests.map(({ model }) => model));
    assert.equal((await post("chat/completions", chat())).status, 400);
    assert.deepEqual(models(), ["m", "large", "largest"]);
    vendors.d.configure({ faults: [] });
    assert.equal((await post("chat/completions", chat())).status, 200);
  },
);

/** A server whose tokens last 5 s, and which takes 10 requests a minute. */
function expiring(refusal, options) {
  const faults = ({ headers }) => (performance.now() - headers["x-issued"] > 5000 ? refusal : 200);
  const limits = [{ kind: "fixed", requests: 10, per: 60_000 }];
  const { get, limiter, vendor } = limitedVendor({ faults, limits });
  const work = async () => (await get("", { headers: { "x-issued": performance.now() } })).status;
  return { vendor, run: () => mapSettled(range(40), limiter, work, options) };
}

for (const [name, refusal] of Object.entries({
  "a signature": {
    status: 403,
    body: { message: "Signature expired: it is now earlier than allowed" },
  },
  "a token": 401,
})) {
  scenario(`${name} that expires in our queue costs no item of an idempotent batch`, async () => {
    const values = (await expiring(refusal, { idempotent: true }).run()).map(({ value }) => value);
    assert.deepEqual(values, Array(40).fill(200));
  });

  scenario(`${name} that expires in our queue leaves any other worker not done`, async () => {
    const outcomes = await expiring(refusal).run();
    assert.ok(lost(outcomes) > 0);
    assert.ok(
      outcomes.every(({ ok, value, attempts }) => ok === (value === 200) && attempts.length <= 1),
    );
  });
}

scenario("a key that is really bad is not taken for one that is stale", async () => {
  async function sends(idempotent) {
    const { get, limiter, vendor } = limitedVendor(
      { faults: () => 401 },
      { requestsPerMinute: 20 },
    );
    assert.equal(lost(await mapSettled(range(500), limiter, () => get(), { idempotent })), 500);
    return vendor.count();
  }
  assertWithin((await sends(true)) / (await sends(undefined)), 0.5, 1.5);
});

const PAGE = { status: 403, headers: { "content-type": "text/html" }, body: "<h1>Forbidden</h1>" };

scenario("a firewall's block after many successes is waited out", async () => {
  const { get, limiter } = limitedVendor({
    latency: 100,
    outages: [{ from: 2000, to: 30_000, fault: PAGE }],
  });
  assertWithin(lost(await mapSettled(range(300), limiter, () => get())), 0, 1);
});

scenario("pages that are forbidden here and there, or all along, are sent once", async () => {
  for (const every of [1, 10]) {
    const { get, limiter, vendor } = limitedVendor({
      faults: ({ index }) => (index % every ? 200 : PAGE),
    });
    const outcomes = await mapSettled(range(100), limiter, () => get());
    assert.deepEqual([lost(outcomes), vendor.count()], [100 / every, 100]);
  }
});
