// Sends one batch over real HTTP to a local vendor that has a rate limit, and one to a vendor that
// goes down: with Promise.all, and then with mapLimit on each backend. Run it with `npm start`.
import { fork } from "node:child_process";
import { once } from "node:events";
import { styleText } from "node:util";
import { backend, mapLimit } from "paceline";
import { mockVendor } from "paceline/testing";

const ITEMS = 200;
const CAP = 8;
const SCENES = [
  {
    title: "allows 50 a second",
    vendor: { limits: [{ requests: 50 }], dialect: "openai" },
  },
  {
    title: "goes down after 50 of them, and answers 502 for 3 seconds",
    vendor: { faults: outage({ after: 50, ms: 3000 }) },
  },
];

const ids = Array.from({ length: ITEMS }, (_, id) => id);

/** The two ways to send the batch. `getItem(id, fetch)` throws unless it is answered 200. */
const clients = {
  "Promise.all": (getItem) => Promise.all(ids.map((id) => getItem(id, fetch))),
  mapLimit: (getItem) => mapLimit(ids, CAP, (id, _index, call) => getItem(id, call.fetch)),
};

const COLUMNS = ["peak in flight", "429s and 502s", "items lost", "time"];

if (process.send) await runClient(...process.argv.slice(2));
else await compare();

function outage({ after, ms }) {
  let endsAt = 0;
  return ({ index, startedAt }) => {
    if (index === after) endsAt = startedAt + ms;
    return index >= after && startedAt < endsAt ? 502 : 200;
  };
}

async function compare() {
  console.log(`\nmapLimit is told only to keep at most ${CAP} calls in flight.`);
  for (const scene of SCENES) {
    console.log(`\n${ITEMS} calls to a local vendor that ${scene.title}.\n`);
    console.log(styleText("dim", row("", COLUMNS)));
    await report(scene, "Promise.all");
    await report(scene, "mapLimit", "native");
    await report(scene, "mapLimit", "wasm");
  }
  console.log("\nThe code is in examples/demo.mjs.\n");
}

/** Each client gets a fresh vendor, and a process of its own, since a process has one backend. */
async function report(scene, client, wanted = "") {
  const vendor = mockVendor({ latency: 80, ...scene.vendor });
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
  const failed = vendor.count(429) + vendor.count(502);
  const figures = [vendor.peak, failed, lost, `${(result.ms / 1000).toFixed(2)} s`];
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
