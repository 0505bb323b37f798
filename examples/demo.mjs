// Sends one batch to a local rate-limited vendor over real HTTP: with Promise.all, and then with
// mapLimit on each backend. Run it with `npm start`.
import { fork } from "node:child_process";
import { once } from "node:events";
import { styleText } from "node:util";
import { backend, mapLimit } from "paceline";
import { mockVendor } from "paceline/testing";

const ITEMS = 200;
const CAP = 8;
const VENDOR = { latency: 80, limits: [{ requests: 50 }], dialect: "openai" };

const ids = Array.from({ length: ITEMS }, (_, id) => id);

/** The two ways to send the batch. `getItem(id, fetch)` throws unless it is answered 200. */
const clients = {
  "Promise.all": (getItem) => Promise.all(ids.map((id) => getItem(id, fetch))),
  mapLimit: (getItem) => mapLimit(ids, CAP, (id, _index, call) => getItem(id, call.fetch)),
};

const COLUMNS = ["peak in flight", "429s", "items lost", "time"];

if (process.send) await runClient(...process.argv.slice(2));
else await compare();

async function compare() {
  console.log(
    `\n${ITEMS} calls to a local vendor that allows ${VENDOR.limits[0].requests} a second.`,
  );
  console.log(`mapLimit is told only to keep at most ${CAP} in flight.\n`);
  console.log(styleText("dim", row("", COLUMNS)));
  await report("Promise.all");
  await report("mapLimit", "native");
  await report("mapLimit", "wasm");
  console.log("\nThe code is in examples/demo.mjs.\n");
}

/** Each client gets a fresh vendor, and a process of its own, since a process has one backend. */
async function report(client, wanted = "") {
  const vendor = mockVendor(VENDOR);
  const server = await vendor.listen();
  const child = fork(import.meta.filename, [client, server.url], {
    env: { ...process.env, PACELINE_BACKEND: wanted },
  });
  let result;
  child.once("message", (message) => {
    result = message;
  });
  await once(child, "close");
  await server.close();
  if (!result) throw new Error(`The ${client} run failed`);

  const lost = ITEMS - result.received;
  const label = wanted ? `${client}, ${result.backend}` : client;
  const figures = [vendor.peak, vendor.count(429), lost, `${(result.ms / 1000).toFixed(2)} s`];
  console.log(styleText(lost > 0 ? "red" : "green", row(label, figures)));
}

async function runClient(client, url) {
  const calls = [];
  const getItem = (id, send) => {
    const call = send(`${url}/items/${id}`).then(async (response) => {
      if (!response.ok) throw new Error(`${response.status}: ${await response.text()}`);
      return response.json();
    });
    calls.push(call);
    return call;
  };
  const startedAt = performance.now();
  // Promise.all throws away even its successes at the first 429. Here they count in its favour.
  await Promise.allSettled([clients[client](getItem)]);
  const received = (await Promise.allSettled(calls)).filter((c) => c.status === "fulfilled").length;
  process.send({ received, ms: performance.now() - startedAt, backend: backend() });
}

function row(label, cells) {
  const padded = cells.map((cell, n) => String(cell).padStart(Math.max(COLUMNS[n].length, 6)));
  return `  ${label.padEnd(18)}${padded.join("   ")}`;
}
