import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { fakeClock, mockVendor } from "paceline/testing";

const DAY = 86_400_000;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function install(t, options) {
  const clock = fakeClock(options);
  t.after(clock.restore);
  return clock;
}

test("advance fires timers in order, ties as they were set, and stops at the span", async (t) => {
  const clock = install(t);
  const fired = [];
  for (const [name, delay] of Object.entries({ c: 30, a: 10, b: 10, late: 31 })) {
    setTimeout((label) => fired.push(`${label}@${performance.now()}`), delay, name);
  }
  await clock.advance(30);
  assert.deepEqual(fired, ["a@10", "b@10", "c@30"]);
  assert.equal(clock.pendingTimers, 1);
  assert.deepEqual(clock.delays, [30, 10, 10, 31]);
});

test("a timer set behind a long chain of promises still fires within the same advance", async (t) => {
  const clock = install(t);
  let endedAt;
  (async () => {
    await sleep(5);
    for (let link = 0; link < 1000; link++) await null;
    await sleep(5);
    endedAt = clock.elapsed;
  })();
  await clock.advance(100);
  assert.deepEqual([endedAt, clock.elapsed], [10, 100]);
});

test("a timer is cleared by its handle or its number, and an interval by itself", async (t) => {
  const clock = install(t);
  const fired = [];
  clearTimeout(setTimeout(() => fired.push("handle"), 1));
  clearTimeout(Number(setTimeout(() => fired.push("number"), 1)));
  const interval = setInterval(() => fired.push(clock.elapsed) === 3 && clearInterval(interval), 7);
  await clock.advance(100);
  assert.deepEqual([fired, clock.pendingTimers], [[7, 14, 21], 0]);
});

test("a delay over 2^31-1 fires at once, as a real one does", async (t) => {
  const clock = install(t);
  await clock.run(sleep(2 ** 31));
  assert.equal(clock.elapsed, 1);
});

test("run settles as its promise does, and leaves later timers pending", async (t) => {
  const clock = install(t);
  sleep(2 * DAY);
  assert.equal(await clock.run(sleep(DAY).then(() => "done")), "done");
  await assert.rejects(clock.run(sleep(1).then(() => Promise.reject(new Error("mine")))), /mine/);
  assert.deepEqual([clock.elapsed, clock.pendingTimers], [DAY + 1, 1]);
});

test("run reports a promise that nothing can settle, and one that outlasts its time", async (t) => {
  const clock = install(t);
  await assert.rejects(clock.run(new Promise(() => {}), { patience: 5 }), /Hung at 0 ms/);
  await assert.rejects(clock.run(sleep(1001), { within: 1000 }), /Still pending after 1000 ms/);
});

test("run waits for real I/O when no timer is pending", async (t) => {
  const clock = install(t);
  await clock.run(readFile(new URL(import.meta.url)).then(() => sleep(50)));
  assert.equal(clock.elapsed, 50);
});

test("an error thrown by a timer rejects the advance that fired it", async (t) => {
  const clock = install(t);
  setTimeout(() => assert.fail("from the timer"), 1);
  await assert.rejects(clock.advance(1), /from the timer/);
});

test("a timer runs in the async context that set it", async (t) => {
  const clock = install(t);
  const storage = new AsyncLocalStorage();
  let seen;
  storage.run("setter", () => setTimeout(() => (seen = storage.getStore()), 1));
  await storage.run("advancer", () => clock.advance(1));
  assert.equal(seen, "setter");
});

test("the wall clock jumps without moving timers or performance.now", async (t) => {
  const before = new Date();
  const clock = install(t, { now: 5 * DAY });
  await clock.advance(10);
  clock.jumpWallClock(-DAY);
  assert.deepEqual([Date.now(), performance.now()], [4 * DAY + 10, 10]);
  assert.equal(new Date().toISOString(), "1970-01-05T00:00:00.010Z");
  assert.equal(+new Date(7), 7);
  assert.ok(before instanceof Date);
});

test("AbortSignal.timeout follows fake time", async (t) => {
  const clock = install(t);
  const signal = AbortSignal.timeout(DAY);
  await clock.advance(DAY);
  assert.equal(signal.reason.name, "TimeoutError");
});

test("delays leaves out the mock vendor's own timers", async (t) => {
  const clock = install(t);
  await clock.run(
    mockVendor({ latency: 80 })
      .call(1)
      .then(() => sleep(5)),
  );
  assert.deepEqual([clock.delays, clock.elapsed], [[5], 85]);
});

test("a seed repeats Math.random exactly, and another seed does not", () => {
  const draw = (seed) => {
    const { restore } = fakeClock({ seed });
    const numbers = Array.from({ length: 100 }, Math.random);
    restore();
    return numbers;
  };
  assert.deepEqual(draw(7), draw(7));
  assert.equal(new Set([...draw(7), ...draw(8)]).size, 200);
  assert.ok(draw(7).every((number) => number >= 0 && number < 1));
});

test("restore puts every global back, and a second clock is refused until then", () => {
  const globals = () => [
    [setTimeout, clearTimeout, setInterval, clearInterval, Date, Date.now, performance.now],
    [Math.random, AbortSignal.timeout, Object.keys(globalThis), Reflect.ownKeys(performance)],
  ];
  const before = globals();
  const clock = fakeClock();
  assert.throws(() => fakeClock(), /already installed/);
  clock.restore();
  clock.restore();
  assert.deepEqual(globals(), before);
});
