// A rolling upgrade. The fixture is every exchange of two replicas of commit b8b1cbd with a store of
// the same commit. One runs five tasks for 3 s. The other meets a 429 from https://api.example.com
// at 0.5 s that asks for 4 s, and then a spent quota in the scope "spent".
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { mapSettled } from "paceline";
import { range, simulate, sleep } from "./simulation.mjs";

const RECORDED = readFileSync(new URL("../fixtures/store-1.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const HOLDS = RECORDED.flatMap(({ request }) => request.holds);
const [PAUSE, QUOTA] = [HOLDS[0], HOLDS.at(-1)];
const API = "https://api.example.com/report";

// A note is stored as its sender, scope, lane, time before the hold's end, kind and details.
const [DOWN, TESTING, , UNAUTHORIZED, UNAVAILABLE, PACE, STATUS, SENT, ANSWERED, LESSON] =
  range(10);
const rowsOf = ({ holds }) => holds.flatMap(({ scope }) => JSON.parse(scope.slice(4)));

/** Has replica 999 say something of the API's requests, each with a time from now. */
function post(store, ...notes) {
  const scope = PAUSE.scope.split("-").map(Number);
  const rows = notes.map(([at, ...news]) => [999, ...scope, 1, 5000 - at, ...news]);
  const holds = [{ scope: `0-0-${JSON.stringify(rows)}`, isQuota: false, ttl: 5000 }];
  return store.ask({ ...RECORDED[0].request, claims: [], holds });
}

/** Makes the old replicas' requests again, each at its time, and gives the replies. */
function replay(store) {
  return Promise.all(RECORDED.map(({ at, request }) => sleep(at).then(() => store.ask(request))));
}

function overhear(store) {
  const requests = [];
  store.onRequest = (body) => requests.push(JSON.parse(body));
  return requests;
}

test("today's store answers the old replicas as their own did", async (t) => {
  const { clock, store } = simulate(t);
  // A cursor is a time of day.
  const timeless = (reply) => ({ ...reply, cursor: reply.cursor > 0 });
  const shift = Date.now() - (RECORDED[0].now - RECORDED[0].at);
  const replies = [];
  for (const { at, request } of RECORDED) {
    await clock.advance(at - clock.elapsed);
    replies.push(await store.ask({ ...request, cursor: request.cursor && request.cursor + shift }));
  }
  assert.deepEqual(
    replies.map(timeless),
    RECORDED.map(({ reply }) => timeless(reply)),
  );
});

test("a new replica takes the three slots that an old one leaves, and then all eight", async (t) => {
  const { clock, vendor, store, replica } = simulate(t);
  const old = replay(store);
  await clock.advance(10);
  const fresh = replica({ concurrency: 8 });
  const work = fresh.batch(400);
  await clock.advance(2980);
  assert.equal(vendor.peak, 3);
  await clock.run(Promise.all([old, work]));
  assert.deepEqual([vendor.peak, fresh.warnings()], [8, []]);
});

test("a new replica obeys an old one's pause and quota stop", async (t) => {
  const { clock, vendor, store, replica } = simulate(t);
  void replay(store);
  await clock.advance(1000);
  const { limiter, batch } = replica({ concurrency: 8 });
  await assert.rejects(clock.run(batch(1, { scope: "spent" })), { code: "QUOTA" });
  await clock.run(limiter.fetch(API));
  assert.ok(vendor.requests[0].startedAt >= 4500, `${vendor.requests[0].startedAt}`);
});

test("a new replica writes a pause and a quota stop as an old one does", async (t) => {
  const faults = [{ status: 429, waitMs: 4000 }];
  const { clock, store, replica } = simulate(t, { faults, quota: 0, dialect: "openai" });
  const requests = overhear(store);
  const { limiter, batch } = replica({ concurrency: 8 });
  await clock.run(limiter.fetch(API, { paceline: { maxAttempts: 1 } }));
  await assert.rejects(clock.run(batch(1, { scope: "spent" })));
  await clock.advance(10);
  const plain = requests.flatMap(({ holds }) => holds).filter(({ scope }) => !/^0-0-/.test(scope));
  assert.deepEqual([...new Map(plain.map((hold) => [hold.scope, hold])).values()], [PAUSE, QUOTA]);
});

test("news of outages and stops fits an old store, and holds no scope of an old replica", async (t) => {
  const faults = ({ startedAt }) => (startedAt < 5000 ? 502 : startedAt > 8000 ? 401 : undefined);
  const { clock, store, replicas } = simulate(t, { faults });
  const requests = overhear(store);
  const run = ({ limiter, call }) =>
    mapSettled(range(1000), limiter, (item, _, attempt) => call(item, attempt));
  await clock.run(Promise.all(replicas(2, { concurrency: 8 }).map(run)));
  await clock.advance(10);

  const fields = (values) => new Set(values.map((value) => `${Object.keys(value).sort()}`));
  const holds = requests.flatMap((request) => request.holds);
  assert.deepEqual(fields(requests), fields([RECORDED[0].request]));
  assert.deepEqual(fields(holds), fields([PAUSE]));
  assert.ok(requests.every(({ format }) => format === 1));
  const kinds = new Set(requests.flatMap(rowsOf).map((row) => row[5]));
  assert.deepEqual(kinds, new Set([STATUS, SENT, ANSWERED]));
  // This is how an old replica reads a hold.
  const read = ({ scope, isQuota }) => `${scope.split("-").slice(0, 2).map(Number)},${isQuota}`;
  assert.deepEqual(new Set(holds.map(read)), new Set(["0,0,false"]));
});

test("a stored note of a stop is read, beside one of a kind that a later version adds", async (t) => {
  const { clock, store, replica } = simulate(t);
  await post(store, [2000, 99, 1, 2], [2000, UNAVAILABLE, 300_000]);
  const { limiter } = replica({ concurrency: 8 });
  await assert.rejects(clock.run(limiter.fetch(API)), { code: "UNAVAILABLE" });
});

test("an old replica's notes of an outage, of a bad key and of leading a pace, hold no call", async (t) => {
  const { clock, vendor, store, replica } = simulate(t);
  await post(store, [2000, DOWN], [2000, TESTING], [2000, UNAUTHORIZED], [1500, PACE, 0, 0, 0]);
  await clock.run(replica({ concurrency: 8 }).limiter.fetch(API), { within: 100 });
  assert.equal(vendor.count(200), 1);
});

test("a replica reads of another's calls, and tells of its own, in the stored layout", async (t) => {
  const { clock, store, replica } = simulate(t);
  const serials = range(6);
  const sent = serials.map((serial) => [0, SENT, 60, serial, 0, serial]);
  const failed = serials.map((serial) => [0, ANSWERED, 10, serial, 4, 0, 0, 0, 0]);
  await post(store, [0, STATUS, 0, Date.now(), 0], ...sent, ...failed);
  const requests = overhear(store);
  const { limiter } = replica({ concurrency: 8 });
  const call = limiter.fetch(API);
  await clock.advance(50);
  assert.equal(limiter.stats().limitedBy, "outage");
  await clock.run(call);
  await clock.advance(10);
  const told = requests.flatMap(rowsOf).filter((row) => row[5] !== STATUS);
  // What is left after the kind is the age, which depends on the step.
  const details = told.map(([, , , , , kind, , ...rest]) => [kind, ...rest]);
  // A note goes again if the next request leaves before the reply has come.
  assert.deepEqual(
    [...new Set(details.map(JSON.stringify))].map((it) => JSON.parse(it)),
    [
      [SENT, 0, 0, 0],
      [ANSWERED, 0, 1, 0, 0, 0, 0],
    ],
  );
});

test("a stored limit of a model that this version lacks is ignored", async (t) => {
  const { clock, vendor, store, replica } = simulate(t);
  await post(store, [4000, LESSON, 9999, 1000, 1, 1, 0], [4000, LESSON, 2, 777, 1, 1, 0]);
  const { limiter } = replica({ concurrency: 8 });
  await clock.run(Promise.all(range(8).map(() => limiter.fetch(API))), { within: 100 });
  assert.equal(vendor.peak, 8);
});
