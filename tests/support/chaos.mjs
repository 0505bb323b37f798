// One seeded run of everything at once through the public API, checking the rules as it goes.
// As a script it prints the trace of each seed in a range: node chaos.mjs FROM TO [slow]

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { createHash } from "node:crypto";
import { getEventListeners } from "node:events";
import { backend, createLimiter, mapLimit, mapSettled, mapStream, packed } from "paceline";
import { fakeClock } from "paceline/testing";
import { httpError, never, quotaError, range, sleep } from "./scenario.mjs";
import { table } from "./table.mjs";

const TIMEOUT = 400;
/** No other hint is this long, so that its event can be told from those that pause a scope. */
const IDLE_HINT = 901;
/** Its requests name models, whose pauses may be their own. */
const MODELS = "http://127.0.0.1:83";
const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
const chunk = (delta, finish_reason = null) =>
  event({ object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }] });
const EVENTS = [
  chunk({ role: "assistant" }),
  chunk({ content: "Yes" }),
  `${chunk({}, "stop")}data: [DONE]\n\n`,
];
const OVERLOADED = event({ error: { type: "server_error", message: "The server had an error" } });
const storage = new AsyncLocalStorage();

const upTo = (most) => Math.floor(Math.random() * (most + 1));
const chance = (share) => Math.random() < share;
const pick = (...values) => values[upTo(values.length - 1)];

/** A ceiling that is never reached changes nothing, except that every start has to ask the core. */
const UNREACHED = 1e9;

/** Returns a digest of everything that happened, and when. `join` may give the limiter a store. */
export async function chaos(seed, join, { hasFastPath = true } = {}) {
  const clock = fakeClock({ seed });
  try {
    const world = new World(join?.(), hasFastPath);
    await clock.run(world.play());
    await clock.advance(60_000);
    world.checkAtRest();
    assert.equal(clock.pendingTimers, 0, "timers left");
    return world.trace.digest("hex");
  } catch (cause) {
    throw new Error(`seed ${seed}: ${cause.message}`, { cause });
  } finally {
    clock.restore();
  }
}

class World {
  trace = createHash("sha1");
  /** Broken rules. They are not thrown, because a worker's error is only that worker's result. */
  faults = [];
  signals = [];
  pending = [];
  pausedUntil = new Map();
  /** Calls sent since the pool last changed. Others may be answered by a URL that has been replaced. */
  sentToPool = new Set();
  atWork = { task: new Set(), request: new Set() };
  isPaused = false;
  isClosed = false;
  cap = 1 + upTo(5);
  capOfB = pick(undefined, 1 + upTo(2));
  budget = chance(0.25) ? { limit: upTo(1500) } : undefined;
  /** When every call fails. */
  outage = chance(0.2) ? { from: performance.now() + upTo(1000), length: upTo(30_000) } : undefined;

  constructor(store, hasFastPath) {
    this.limiter = createLimiter({
      concurrency: this.cap,
      store,
      budget: this.budget,
      pool: chance(0.3) ? members() : undefined,
      timeout: TIMEOUT,
      maxWait: pick(20_000, undefined),
      requestsPerSecond:
        pick(undefined, undefined, 1 + upTo(30)) ?? (hasFastPath ? undefined : UNREACHED),
      perScope: (name) => (name === "b" ? { concurrency: this.capOfB } : undefined),
      fetch: (url, init) => this.serve(url, init),
      onEvent: (event) => this.note(event),
    });
  }

  async play() {
    for (const id of range(2 + upTo(6))) {
      const act = chance(0.04)
        ? this.close
        : pick(
            this.batch,
            this.batch,
            this.crawl,
            this.chat,
            this.single,
            this.request,
            this.reconfigure,
          );
      this.pending.push(storage.run(id, () => act.call(this, `${id}`, this.limiter, 0)));
      if (chance(0.6)) await sleep(upTo(500));
    }
    for (const promise of this.pending) await promise;
  }

  require(condition, rule) {
    if (!condition) this.faults.push(`${rule}, at ${performance.now()} ms`);
  }

  note({ type, callId, member, lane, scope, attempt, index, kind, waitMs }) {
    const now = performance.now();
    this.trace.update(`${[now, type, lane, scope, attempt, index, kind, waitMs]};`);
    const until = this.pausedUntil.get(scope) ?? 0;
    if (type === "attempt") this.sentToPool.add(callId);
    const isCurrent = !member || this.sentToPool.has(callId);
    if (type === "throttled" && isCurrent && waitMs !== IDLE_HINT && scope !== MODELS)
      this.pausedUntil.set(scope, Math.max(until, now + (waitMs ?? 0)));
    if (type === "attempt") this.require(now >= until && !this.isPaused, "started in a pause");
    if (type === "attempt") this.require(!this.isClosed, "started after the close");
  }

  checkAtRest() {
    for (const signal of this.signals) {
      this.require(getEventListeners(signal, "abort").length === 0, "listener left");
    }
    this.require(this.limiter.stats().waiting === 0, "calls left waiting");
    this.require(this.limiter.stats().spent <= (this.budget?.limit ?? 0), "over the budget");
    assert.deepEqual(this.faults, []);
  }

  signal() {
    const controller = new AbortController();
    if (chance(0.7)) setTimeout(() => controller.abort(), upTo(1500));
    this.signals.push(controller.signal);
    return controller.signal;
  }

  options() {
    return {
      idempotent: pick(true, true, false, undefined),
      maxAttempts: 1 + upTo(3),
      scope: pick(undefined, undefined, "a", "b"),
      priority: pick(undefined, -1, 1),
      tenant: pick(undefined, "x", "y"),
      affinity: pick(undefined, undefined, "one", "two"),
      cost: pick(undefined, upTo(100)),
      totalTimeout: chance(0.15) ? 1 + upTo(3000) : undefined,
      signal: chance(0.2) ? this.signal() : undefined,
    };
  }

  /** Time at the provider: mostly short, sometimes past the deadline, now and then for ever. */
  async work(lane, signal, scope) {
    const now = performance.now();
    const atWork = this.atWork[lane];
    // Work that has ignored its signal for ten deadlines may have been written off.
    const counted = [...atWork].filter(({ since }) => now - since < 10 * TIMEOUT);
    this.require(counted.length < this.cap, `${lane}s above the cap`);
    const inB = counted.filter((other) => other.scope === "b").length;
    this.require(scope !== "b" || !(inB >= this.capOfB), `${lane}s above their scope's cap`);
    const work = { since: now, scope };
    atWork.add(work);
    try {
      if (chance(0.01)) await never();
      await sleep(upTo(chance(0.1) ? 3 * TIMEOUT : 100), chance(0.7) ? signal : undefined);
    } finally {
      atWork.delete(work);
    }
  }

  /** The errors of a worker that has made requests say nothing of the provider, and pause nothing. */
  fault(hasChildren) {
    const downFor = performance.now() - this.outage?.from;
    if (downFor >= 0 && downFor < this.outage.length) return httpError(502);
    if (chance(0.7)) return undefined;
    if (hasChildren && chance(0.5)) return httpError(429, { "retry-after-ms": `${IDLE_HINT}` });
    if (hasChildren) return pick(quotaError(), httpError(429), httpError(500), httpError(400));
    if (chance(0.03)) return pick(quotaError(), httpError(429, { "retry-after": "30" }));
    const hinted = httpError(429, { "retry-after-ms": `${1 + upTo(900)}` });
    return pick(hinted, hinted, httpError(429), httpError(500), httpError(503), httpError(400));
  }

  /** A worker for one item, and what its attempts did. */
  job(name, options, depth, isInstant = chance(0.2)) {
    const context = storage.getStore();
    const job = { calls: 0, isDone: false };
    job.run = async (call) => {
      this.require(++job.calls === call.attempt, "attempts miscounted");
      this.require(job.calls <= (options.idempotent ? options.maxAttempts : 1), "ran too often");
      this.require(!job.isOver, "ran again after a final answer");
      this.require(storage.getStore() === context, "wrong async context");
      this.require(
        !options.signal?.aborted && !options.stopSignal?.aborted,
        "started after a stop",
      );
      if (!isInstant) await this.work("task", call.signal, options.scope);
      const hasChildren = depth < 2 && chance(0.2) && !call.signal.aborted;
      if (hasChildren) {
        const act = pick(this.batch, this.single, this.request);
        const child = act.call(
          this,
          `${name}/${call.attempt}`,
          pick(call, this.limiter),
          depth + 1,
        );
        this.pending.push(child);
        await child;
      }
      const fault = this.fault(hasChildren);
      job.isDone = !fault && !call.signal.aborted;
      job.isOver =
        !call.signal.aborted && (!fault || fault.status === 400 || (fault.body && !call.member));
      if (fault) throw fault;
      return name;
    };
    return job;
  }

  async single(name, { run }, depth) {
    const options = this.options();
    const job = this.job(name, options, depth);
    const [{ value }] = await Promise.allSettled([run(job.run, options)]);
    this.require((value === name) === job.isDone, "result does not match the work");
  }

  async batch(name, limit, depth) {
    const options = { ...this.options(), stopSignal: chance(0.15) ? this.signal() : undefined };
    const instantShare = pick(0, 0.5, 1);
    const jobs = range(upTo(depth ? 3 : 14)).map((item) =>
      this.job(`${name}.${item}`, options, depth, chance(instantShare)),
    );
    const items = pick(jobs, jobs.values(), slowly(jobs));
    const args = [items, limit, (job, _index, call) => job.run(call), options];
    if (chance(0.25)) {
      const values = await mapLimit(...args).catch(() => undefined);
      return this.require(
        !values || `${values}` === `${jobs.map((_, i) => `${name}.${i}`)}`,
        "values",
      );
    }
    const { outcomes, isCut } = await pick(settled, streamed)(...args);
    this.require(isCut ? items !== jobs : outcomes.length === jobs.length, "items unaccounted for");
    for (const [index, job] of jobs.entries()) {
      const own = outcomes.filter((outcome) => outcome.index === index);
      this.require(own.length === 1 || (own.length === 0 && job.calls === 0), "not one outcome");
      this.require((own[0]?.status === "fulfilled") === job.isDone, "finished work lost");
      this.require((own[0]?.attempts.length ?? 0) === job.calls, "attempts not recorded");
    }
  }

  /** A batch that grows, of items or packs with steps, which is run twice on one checkpoint. */
  async crawl(name, limit) {
    const [size, pages, checkpoint] = [
      pick(undefined, 1, 2 + upTo(6)),
      1 + upTo(25),
      table(upTo(2)),
    ];
    const linksOf = (page) => [0, 2 * page + 1, 2 * page + 2].filter((link) => link < pages);
    const [done, steps] = [new Set(), new Set()];
    for (const run of range(2)) {
      const options = { ...this.options(), stopSignal: chance(0.15) ? this.signal() : undefined };
      const visit = async (pack, call) => {
        this.require(pack.length <= (size ?? 1), "pack too large");
        this.require(!pack.some((page) => done.has(page)), "a recorded item ran again");
        const step = `${pack}`;
        const work = async ({ signal }) => {
          this.require(!steps.has(step), "a step that was done ran again");
          await this.work("task", signal);
          const fault = this.fault();
          if (fault) throw fault;
          return step;
        };
        const value = await call.step("work", work, { idempotent: chance(0.5), maxAttempts: 2 });
        this.require(value === step, "another step's value");
        steps.add(step);
        pack.flatMap(linksOf).forEach(call.add);
        const fault = chance(0.15) && httpError(pick(400, 500));
        if (fault && chance(0.5)) throw fault;
        return pack.map((page, at) => (at === 1 && fault) || `${name}.${page}`);
      };
      const worker = size
        ? packed(visit, { size })
        : async (page, _index, call) => (await visit([page], call))[0];
      const items = pick([0], [0].values(), slowly([0]));
      const more = { checkpoint, job: name, key: String };
      const { outcomes, isCut } = await pick(settled, streamed)(items, limit, worker, {
        ...options,
        ...more,
      });
      const seen = new Set(outcomes.map(({ item }) => item));
      this.require(
        seen.size === outcomes.length && !outcomes.includes(undefined),
        "not one outcome",
      );
      for (const { ok, item, value, reason } of outcomes) {
        this.require(
          ok ? value === `${name}.${item}` : reason?.code !== "INTERNAL",
          "wrong result",
        );
        this.require(
          !ok || isCut || linksOf(item).every((link) => seen.has(link)),
          "added item lost",
        );
        this.require(
          ok || !done.has(item) || options.signal?.aborted,
          `not restored in run ${run}`,
        );
        if (ok) done.add(item);
      }
    }
  }

  async request(name, { fetch }) {
    const { signal, ...paceline } = this.options();
    const url = `http://127.0.0.1:${pick(81, 82, 83)}/${name}`;
    const body = JSON.stringify({ model: pick("small", "large"), max_tokens: upTo(100) });
    const init = url.startsWith(MODELS)
      ? { method: "POST", body }
      : // Reads and writes are paused apart, and events do not say which a call is.
        { method: url.includes(":81") ? "GET" : "POST" };
    try {
      const response = await fetch(url, { ...init, signal, paceline });
      if (response.ok && chance(0.8))
        this.require((await response.text()) === `/${name}`, "wrong body");
    } catch (error) {
      this.require(error.name === "AbortError" || error.name === "PacelineError", error.stack);
    }
  }

  /** A model's stream, read as by an SDK that returns what it has when the stream fails. */
  async chat(name, limit) {
    const { signal, ...options } = this.options();
    const body = JSON.stringify({ model: "small", max_tokens: 9, stream: true, messages: [] });
    async function worker(_item, _index, { fetch }) {
      const response = await fetch(`${MODELS}/${name}/chat/completions`, { method: "POST", body });
      let text = "";
      try {
        for await (const chunk of response.body) text += Buffer.from(chunk);
      } catch {}
      return response.ok ? text : response;
    }
    const { outcomes } = await settled([name], limit, worker, { ...options, signal });
    const [{ ok, value }] = outcomes;
    if (typeof value !== "string") return;
    this.require(ok === (value === EVENTS.join("")), "a stream was taken for what it is not");
    this.require(EVENTS.join("").startsWith(value.replace(OVERLOADED, "")), "a stream was altered");
  }

  async serve(url, { signal }) {
    await this.work("request", signal);
    const fault = this.fault();
    if (!fault && url.endsWith("/completions")) return stream();
    return fault ? Response.json(fault.body ?? {}, fault) : new Response(new URL(url).pathname);
  }

  async close() {
    const timeout = pick(undefined, upTo(1500));
    await this.limiter.close({ timeout });
    this.isClosed = true;
    this.require(this.limiter.stats().waiting === 0, "closed with calls waiting");
  }

  async reconfigure() {
    this.cap = 1 + upTo(5);
    const pool = this.limiter.stats().members && members();
    this.sentToPool.clear();
    this.limiter.configure({ concurrency: this.cap, pool });
    if (chance(0.5)) return;
    this.isPaused = true;
    this.limiter.pause();
    await sleep(upTo(800));
    this.isPaused = false;
    this.limiter.resume();
  }
}

/** Half of them break, stall, stop short or report an error, before their output or after it. */
function stream() {
  const [left, failure] = [[...EVENTS], pick("reset", "stall", "short", "error")];
  const isWhole = chance(0.5);
  if (!isWhole) left.length = upTo(2);
  if (!isWhole && failure === "error") left.push(OVERLOADED);
  const gap = upTo(60);
  async function pull(controller) {
    await sleep(gap);
    if (left.length > 0) controller.enqueue(Buffer.from(left.shift()));
    else if (isWhole || failure === "short" || failure === "error") controller.close();
    else if (failure === "stall") await never();
    else throw new TypeError("terminated", { cause: { code: "UND_ERR_SOCKET" } });
  }
  const headers = { "content-type": "text/event-stream" };
  return new Response(new ReadableStream({ pull }), { headers });
}

function members() {
  const others = ["second", "third"].slice(upTo(2)).map((name, index) => ({
    name,
    url: pick(undefined, `http://127.0.0.1:${91 + index}`),
    standby: chance(0.3),
    concurrency: pick(undefined, 1),
  }));
  return [{ name: "first", url: "http://127.0.0.1:81" }, ...others];
}

async function* slowly(items) {
  for (const item of items) yield await sleep(upTo(40)).then(() => item);
}

function settled(...args) {
  return mapSettled(...args).then(
    (outcomes) => ({ outcomes }),
    ({ outcomes }) => ({ outcomes, isCut: true }),
  );
}

async function streamed(items, limit, worker, options) {
  const outcomes = [];
  try {
    const order = { ordered: chance(0.5), buffer: 1 + upTo(4) };
    for await (const outcome of mapStream(items, limit, worker, { ...options, ...order })) {
      outcomes.push(outcome);
      if (chance(0.2)) await sleep(upTo(200));
    }
    return { outcomes };
  } catch {
    return { outcomes, isCut: true };
  }
}

if (import.meta.filename === process.argv[1]) {
  const [from, to] = process.argv.slice(2).map(Number);
  const hasFastPath = !process.argv.includes("slow");
  const traces = [];
  for (let seed = from; seed < to; seed++)
    traces.push(await chaos(seed, undefined, { hasFastPath }));
  console.log(JSON.stringify({ backend: backend(), traces }));
}
