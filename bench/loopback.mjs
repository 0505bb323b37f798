// Clients of `fetch`, and a server for them on loopback. The server does next to nothing, so
// without latency the client's cost alone sets the throughput.
// node loopback.mjs serve | CLIENT

import { fork } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { serveRounds } from "./rounds.mjs";

/** PACELINE_BUILD is the folder of another checkout, to time its build in place of this one. */
const checkout = process.env.PACELINE_BUILD || `${import.meta.dirname}/..`;
const { createLimiter } = createRequire(resolve(checkout, "package.json"))("paceline");

export const CAP = 16;

const MB = 1_000_000;
const USAGE = { prompt_tokens: 12, completion_tokens: 34, total_tokens: 46 };
const LINE =
  'The river rose in the night, and by morning the "old bridge" was closed to traffic.\n';

const prose = (length) => "".padEnd(length, LINE);
const prompt = (content) =>
  JSON.stringify({ model: "gpt-4o", max_tokens: 100, messages: [{ role: "user", content }] });
const reply = (choice, usage) =>
  JSON.stringify({ id: "chatcmpl-1", model: "gpt-4o", choices: [{ index: 0, ...choice }], usage });
const completion = (length) => [
  reply({ message: { role: "assistant", content: prose(length) }, finish_reason: "stop" }, USAGE),
];
const event = (content, usage) =>
  `data: ${reply({ delta: { content }, finish_reason: usage && "stop" }, usage)}\n\n`;
const image = (length) => [
  { type: "image_url", image_url: { url: "data:image/png;base64,".padEnd(length, "iVBORw0K") } },
];
const question = () => prompt(prose(200));

/**
 * `answer` gives the pieces that the server writes. One with a `body` is a POST.
 * @type {Record<string, { requests: number, answer(): string[], body?(): string, latency?: number }>}
 */
const EXCHANGES = {
  "100 B": { requests: 500, answer: () => [prose(100)] },
  "1 MB": { requests: 48, answer: () => [prose(MB)] },
  "100 B after 20 ms": { requests: 128, answer: () => [prose(100)], latency: 20 },
  "small completion": { requests: 400, body: question, answer: () => completion(200) },
  "1 MB completion": { requests: 48, body: question, answer: () => completion(MB) },
  "stream of 200 events": {
    requests: 48,
    body: question,
    answer: () => [...Array(199).fill(event(" word", null)), event("", USAGE)],
  },
  "1 MB prompt": { requests: 16, body: () => prompt(prose(MB)), answer: () => completion(200) },
  "5 MB image": { requests: 4, body: () => prompt(image(5 * MB)), answer: () => completion(200) },
};

/** @type {Record<string, () => typeof fetch>} */
const CLIENTS = {
  fetch: () => fetch,
  "least wrapper": () => leastWrapper,
  "limiter.fetch": () => createLimiter({ concurrency: CAP }).fetch,
  // The same bytes cross the wire, but a limiter that sees no body reads neither it nor the usage.
  "limiter.fetch, reading nothing"() {
    const send = (url, init) => fetch(url, { ...init, body: init.hidden });
    const limiter = createLimiter({ concurrency: CAP, fetch: send });
    return (url, { method, body }) => limiter.fetch(url, { method, hidden: body });
  },
};

/** @returns {Promise<{ origin: string, stop(): void }>} */
export async function startServer() {
  const server = fork(import.meta.filename, ["serve"]);
  const [port] = await once(server, "message");
  return { origin: `http://127.0.0.1:${port}`, stop: () => server.disconnect() };
}

if (process.argv[1] === import.meta.filename) {
  const [role] = process.argv.slice(2);
  if (role === "serve") serve();
  else work(CLIENTS[role]());
}

function serve() {
  const answers = {};
  const server = createServer((request, response) => {
    const name = decodeURIComponent(request.url.slice(1));
    const { answer, latency } = EXCHANGES[name];
    const pieces = (answers[name] ??= answer().map((piece) => Buffer.from(piece)));
    const type = pieces.length > 1 ? "text/event-stream" : "application/json";
    function send() {
      response.setHeader("content-type", type);
      for (const piece of pieces.slice(0, -1)) response.write(piece);
      response.end(pieces.at(-1));
    }
    request.resume().on("end", latency ? () => setTimeout(send, latency) : send);
  });
  server.listen(0, "127.0.0.1", () => process.send(server.address().port));
  process.on("disconnect", () => process.exit());
}

/** @param {typeof fetch} client */
function work(client) {
  const prepared = {};
  serveRounds(async ({ origin, exchange }) => {
    const { requests, body, answer } = EXCHANGES[exchange];
    const { init, bytes } = (prepared[exchange] ??= {
      init: body && { method: "POST", body: body() },
      bytes: answer().join("").length,
    });
    const url = `${origin}/${encodeURIComponent(exchange)}`;
    let left = requests;
    async function loop() {
      while (left-- > 0) {
        const { byteLength } = await (await client(url, init)).arrayBuffer();
        if (byteLength !== bytes) throw new Error(`Got ${byteLength} of ${bytes} bytes`);
      }
    }
    await Promise.all(Array.from({ length: CAP }, loop));
    return requests;
  });
}

/** What any client must do to have a deadline and to see a body end: a signal and a second stream. */
async function leastWrapper(url, init) {
  const response = await fetch(url, { ...init, signal: new AbortController().signal });
  const reader = response.body.getReader();
  async function pull(controller) {
    const { done, value } = await reader.read();
    if (done) controller.close();
    else controller.enqueue(value);
  }
  return new Response(new ReadableStream({ pull }), response);
}
