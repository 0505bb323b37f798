// The bound of docs/batches.md, on jobs drawn at random, against the provider's own bill.
import assert from "node:assert/strict";
import { createLimiter, mapSettled } from "paceline";
import { memoryCheckpoint } from "paceline/testing";
import { range, scenario, sleep } from "../support/scenario.mjs";

const SEEDS = Number(process.env.PACELINE_SEEDS ?? 60);
const FIRST_SEED = Number(process.env.PACELINE_FIRST_SEED ?? 0);
const OUTPUT_LIMIT = 400;
const messages = [{ role: "user", content: "Summarise this" }];
const PLAIN = { model: "m", max_tokens: OUTPUT_LIMIT, messages };

const THINKING = { model: "r", messages, stream: true, reasoning_effort: "high" };
const JOB = { input_file_id: "file-1", endpoint: "/v1/chat/completions" };

/**
 * `added` and `output` are the most tokens that the provider adds, and that the model writes.
 * An answer that `hides` shows next to nothing of them.
 */
const REQUESTS = {
  plain: { body: PLAIN, isPlain: true },
  stream: {
    body: { ...PLAIN, stream: true, stream_options: { include_usage: true } },
    isPlain: true,
  },
  "stream with no usage": { body: { ...PLAIN, stream: true }, isPlain: true },
  "no limit": { body: { model: "m", messages }, output: 9000 },
  "stream with neither": { body: { model: "n", messages, stream: true }, output: 9000 },
  video: { body: { ...PLAIN, messages: [{ content: [{ video_url: "a" }] }] }, added: 20_000 },
  tool: { body: { ...PLAIN, tools: [{ archive: {} }] }, added: 5000 },
  "hidden reasoning": {
    body: { ...THINKING, max_tokens: OUTPUT_LIMIT },
    isPlain: true,
    hides: true,
  },
  "hidden reasoning with no limit": { body: THINKING, output: 30_000, hides: true },
  "batch job": { body: JOB, output: 1e6, hides: true },
  "batch job with a cost": { body: JOB, output: 3900, cost: 4000, hides: true },
};
/** The ways in which a task can use a second client, which it reports, and send a plain prompt. */
const REPORTS = {
  report: (other) => other(),
  "request, then report": (other, request) => request().then(other),
  "request before its report": (other, request) => other().then(request),
  "request beside": (other, request) => Promise.all([other(), request()]),
};
const WORK = [...Object.keys(REQUESTS), ...Object.keys(REPORTS), ...Object.keys(REPORTS)];
/** The request of a task that also reports. It draws on that task's reservation. */
REQUESTS.inner = REQUESTS.plain;

function randomOf(seed) {
  let state = Math.imul(seed + 1, 2654435761);
  const next = () => ((state = (Math.imul(state, 1664525) + 1013904223) | 0) >>> 8) / 2 ** 24;
  const between = (least, most) => Math.round(least + next() * (most - least));
  return { next, between, pick: (list) => list[Math.floor(next() * list.length)] };
}

/** The provider's books. Each entry has what the call was expected to cost as it started. */
class Books {
  entries = [];
  /** Of each sort, the dearest call that has ended in this run. */
  dearest = new Map();
  /** Of each sort that has yet to show a cost, when one last went to find it. */
  triedAt = new Map();
  /** What the calls that an abort left in flight have cost, and the first to hide its cost. */
  unshown = 0;

  startRun() {
    this.dearest.clear();
    this.triedAt.clear();
  }

  /** Of calls whose cost is not known, only one in a minute may be a surprise. */
  mayTry(sort) {
    if (performance.now() - this.triedAt.get(sort) < 60_000) return false;
    this.triedAt.set(sort, performance.now());
    return true;
  }

  open(sort, cost, expected = this.dearest.get(sort) ?? (this.mayTry(sort) ? 0 : cost)) {
    const entry = { sort, cost, expected, startedAt: performance.now(), endedAt: Infinity };
    this.entries.push(entry);
    // The limiter hears of it a moment later.
    const note = () => this.dearest.set(sort, Math.max(entry.cost, this.dearest.get(sort) ?? 0));
    return (billed = cost) => {
      Object.assign(entry, { cost: billed, endedAt: performance.now() });
      if (!billed) return void this.triedAt.delete(sort);
      if (!this.dearest.has(sort)) this.dearest.set(sort, 0);
      setTimeout(note, 1);
    };
  }

  get bill() {
    return sum(this.entries.map(({ cost }) => cost));
  }

  inFlightAt(time) {
    return this.entries.filter(({ startedAt, endedAt }) => startedAt <= time && endedAt >= time);
  }

  get allowance() {
    const lastStart = this.entries.findLast(({ sort }) => sort !== "inner")?.startedAt;
    const last = this.entries.filter(({ endedAt }) => endedAt >= lastStart);
    return this.unshown + sum(last.map(({ cost, expected }) => Math.max(0, cost - expected)));
  }
}

const sum = (list) => list.reduce((a, b) => a + b, 0);
const event = (data) => `data: ${JSON.stringify(data)}\n\n`;

function providerOf(random, books, { spread, failing }) {
  return async (url, { body, signal }) => {
    if (!body) return sleep(random.between(1, 300)).then(() => new Response("page"));
    const sort = decodeURIComponent(new URL(url).searchParams.get("sort"));
    const {
      body: asked,
      isPlain,
      hides,
      cost,
      added = 0,
      output: most = OUTPUT_LIMIT,
    } = REQUESTS[sort];
    const fault = random.next() < failing && random.pick([429, 500, 400, "hang", "reset"]);
    if (typeof fault === "number") return sleep(20).then(() => new Response("", { status: fault }));
    const share = 1 - spread * random.next();
    const input = Math.floor(body.length / 4) + Math.round(added * share);
    const output = Math.max(2, Math.round(most * share));
    const expected = sort === "inner" ? 0 : isPlain ? input + OUTPUT_LIMIT : cost;
    const isFirstToHide = asked === THINKING && !books.triedAt.has(sort) && books.mayTry(sort);
    if (isFirstToHide) books.unshown += output;
    const end = books.open(sort, input + output, expected ?? (hides ? input + output : undefined));
    try {
      // What a call costs that never shows it is a guess, unless its request bounds it.
      await sleep(isPlain && fault === "hang" ? 1e6 : random.between(50, 3000), signal);
      if (isPlain && fault === "reset") throw new TypeError("fetch failed");
    } finally {
      end();
    }
    const usage = { prompt_tokens: input, completion_tokens: output };
    if (!asked.stream) return Response.json(hides ? { id: "1" } : { usage });
    const choices = [
      { delta: { content: "word".repeat(hides ? 1 : output) }, finish_reason: "stop" },
    ];
    const text = event({ choices }) + (asked.stream_options ? event({ usage }) : "");
    return new Response(text, { headers: { "content-type": "text/event-stream" } });
  };
}

/** A worker that spends in one way, at some depth, perhaps behind a lock. */
function workerOf(random, books, { limiter, lock, spread }, name) {
  const work = random.pick(WORK);
  const request = async (sort) => {
    const { body, cost } = REQUESTS[sort];
    const init = { method: "POST", body: JSON.stringify(body), paceline: { cost } };
    const url = `https://api.invalid/v1/chat/completions?sort=${encodeURIComponent(sort)}`;
    await (await limiter.fetch(url, init)).text();
  };
  const cost =
    work in REPORTS
      ? random.pick([undefined, undefined, work === "report" ? 3000 : 3500])
      : undefined;
  const fetchesPage = random.next() < 0.3;
  async function spend(call, enter = (action) => action()) {
    if (work in REQUESTS) return enter(() => request(work));
    const tokens = Math.round(3000 * (1 - spread * random.next()));
    const end = books.open(name, tokens, cost);
    let billed = 0;
    await enter(async () => {
      if (fetchesPage) await (await limiter.fetch("https://web.invalid/")).text();
      const other = () => sleep(random.between(50, 3000));
      await REPORTS[work](other, () => request("inner"));
      call.reportUsage((billed = tokens));
    }).finally(() => end(billed));
  }
  async function spendItself(call) {
    const end = books.open(`${name} itself`, 500, 500);
    await sleep(random.between(50, 9000));
    call.reportUsage(500);
    end();
  }
  const inTask = () => limiter.run(spend, { cost, scope: name });
  const [worker, options] = random.pick([
    [spend, { cost }],
    [(call) => spend(call, lock.run), { cost }],
    [inTask, {}],
    [() => Promise.allSettled([inTask(), inTask()]), {}],
    [() => lock.run(inTask), { cost: 500 }],
    [(call) => (random.next() < 0.5 ? inTask() : spendItself(call)), { cost: 500 }],
  ]);
  const run = async (_item, _index, call) => void (await worker(call));
  return [run, { ...options, scope: name }, work];
}

for (const seed of range(SEEDS).map((it) => FIRST_SEED + it)) {
  scenario(`seed ${seed}: the bill passes the limit only by what was unforeseen`, async (clock) => {
    const [random, books, checkpoint] = [randomOf(seed), new Books(), memoryCheckpoint()];
    const budget = { limit: random.pick([5000, 40_000, 300_000]) };
    const [spread, failing] = [random.pick([0, 0.3, 0.99]), random.pick([0, 0, 0.2])];
    const concurrency = random.pick([1, 4, 16, 64]);
    const isOfBatch = random.next() < 0.5;
    const fetch = providerOf(random, books, { spread, failing });
    const options = { concurrency, fetch, idempotent: true, maxAttempts: 3, onEvent() {} };
    const limiter = createLimiter({ ...options, budget: isOfBatch ? undefined : budget });
    const lock = createLimiter({ concurrency: 3, timeout: 1e9 });
    const workers = range(isOfBatch ? 1 : random.between(1, 3)).map((n) =>
      workerOf(random, books, { limiter, lock, spread }, `worker ${n}`),
    );
    const items = range(1500);
    // Workers that have timed out or been aborted go on, as they ignore their signals.
    const quiet = async () => {
      do await sleep(1e6);
      while ([limiter, lock].some((it) => it.stats().running > 0));
    };
    let outcomes;
    if (isOfBatch) {
      const [[worker, own]] = workers;
      const on = random.pick([limiter, concurrency]);
      for (const abortAt of [random.between(1, 9000), random.between(1, 9000), 1e9, 1e9]) {
        const controller = new AbortController();
        const timer = setTimeout(() => {
          books.unshown += sum(books.inFlightAt(performance.now()).map(({ cost }) => cost));
          controller.abort();
        }, abortAt);
        books.startRun();
        const job = {
          ...own,
          budget,
          checkpoint,
          job: "job",
          key: String,
          signal: controller.signal,
        };
        outcomes = await mapSettled(items, on, worker, job).catch(() => {});
        clearTimeout(timer);
        await quiet();
      }
    } else {
      const all = workers.map(([worker, own]) => mapSettled(items, limiter, worker, own));
      outcomes = (await Promise.all(all)).flat();
      await quiet();
      // The input of a call that broke is an estimate.
      assert.ok(
        limiter.stats().spent >= 0.99 * books.bill - books.unshown,
        "the limiter knows of all that was billed",
      );
    }
    const { bill, allowance } = books;
    const facts = JSON.stringify({
      bill,
      allowance,
      ...budget,
      work: workers.map((it) => it[2]),
      elapsed: clock.elapsed,
    });
    assert.ok(bill <= budget.limit + allowance, facts);
    assert.ok(!outcomes.some(({ reason }) => reason?.code === "INTERNAL"));
    // It stops short only by a dear call, or by what calls that showed nothing were presumed to cost.
    const isAllShown = !isOfBatch && !failing && !workers.some((it) => REQUESTS[it[2]]?.hides);
    if (isAllShown) assert.ok(bill >= 0.9 * budget.limit - 21_000, facts);
  });
}
