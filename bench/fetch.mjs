// limiter.fetch beside bare fetch under the same cap, over loopback. The server is a process of its
// own that does next to nothing, so without latency the client's cost alone sets the throughput.
import { fork } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { backend, createLimiter } from "paceline";

const CAP = 16;
const WARM_UP = 10;
const ROUNDS = 21;
const TARGET = 0.85;
const ANSWERS = [
  { name: "100 B", bytes: 100, latency: 0, requests: 1000 },
  { name: "1 MB", bytes: 1_000_000, latency: 0, requests: 48 },
  { name: "100 B after 20 ms", bytes: 100, latency: 20, requests: 128 },
];

const CLIENTS = {
  fetch: () => fetch,
  "least wrapper": () => leastWrapper,
  "limiter.fetch": () => createLimiter({ concurrency: CAP }).fetch,
};

const [role] = process.argv.slice(2);
if (role === "serve") serve();
else if (role in CLIENTS) work(CLIENTS[role]());
else await compare();

function serve() {
  const bodies = ANSWERS.map(({ bytes }) => Buffer.alloc(bytes, "a"));
  const server = createServer((request, response) => {
    const index = request.url.slice(1);
    const { latency } = ANSWERS[index];
    if (latency) setTimeout(() => response.end(bodies[index]), latency);
    else response.end(bodies[index]);
  });
  server.listen(0, "127.0.0.1", () => process.send(server.address().port));
  process.on("disconnect", () => process.exit());
}

function work(client) {
  process.on("message", async ({ url, answer }) =>
    process.send(await measure(client, url, answer)),
  );
  process.on("disconnect", () => process.exit());
}

async function compare() {
  const server = fork(import.meta.filename, ["serve"]);
  const [port] = await once(server, "message");
  // A process for each, so that none pays for another's garbage.
  const clients = Object.keys(CLIENTS).map((name) => [name, fork(import.meta.filename, [name])]);

  console.log(
    `Node ${process.versions.node}, ${backend()}, cap ${CAP}, median of ${ROUNDS} rounds`,
  );
  const rows = [];
  for (const [index, answer] of ANSWERS.entries()) {
    const runs = clients.map(([name, child]) => ({ name, child, rounds: [] }));
    // Clients take turns, so that a change in the machine's load falls on all of them.
    for (let round = -WARM_UP; round < ROUNDS; round++) {
      for (const { child, rounds } of round % 2 ? runs : runs.toReversed()) {
        child.send({ url: `http://127.0.0.1:${port}/${index}`, answer });
        const [result] = await once(child, "message");
        if (round >= 0) rounds.push(result);
      }
    }
    for (const { name, rounds } of runs) {
      const ratios = rounds.map(({ ms }, round) => runs[0].rounds[round].ms / ms);
      rows.push({
        answer: answer.name,
        client: name,
        "requests/s": Math.round((1000 * answer.requests) / median(rounds.map(({ ms }) => ms))),
        "CPU µs each": Math.round(median(rounds.map(({ cpu }) => cpu)) / answer.requests),
        throughput: Number(median(ratios).toFixed(2)),
      });
    }
  }
  for (const child of [server, ...clients.map(([, child]) => child)]) child.disconnect();
  console.table(rows);
  const missed = rows.filter((row) => row.client === "limiter.fetch" && row.throughput < TARGET);
  const names = missed.map((row) => row.answer).join(", ");
  console.log(`Target of ${TARGET}x: ${names ? `missed on ${names}` : "met"}`);
}

/** What any client must do to have a deadline and to see a body end: a signal and a second stream. */
async function leastWrapper(url) {
  const response = await fetch(url, { signal: new AbortController().signal });
  const reader = response.body.getReader();
  async function pull(controller) {
    const { done, value } = await reader.read();
    if (done) controller.close();
    else controller.enqueue(value);
  }
  return new Response(new ReadableStream({ pull }), response);
}

async function measure(client, url, { bytes, requests }) {
  let left = requests;
  async function loop() {
    while (left-- > 0) {
      const { byteLength } = await (await client(url)).arrayBuffer();
      if (byteLength !== bytes) throw new Error(`Got ${byteLength} of ${bytes} bytes`);
    }
  }
  const [startedAt, cpuAtStart] = [performance.now(), process.cpuUsage()];
  await Promise.all(Array.from({ length: CAP }, loop));
  const { user, system } = process.cpuUsage(cpuAtStart);
  return { ms: performance.now() - startedAt, cpu: user + system };
}

function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}
