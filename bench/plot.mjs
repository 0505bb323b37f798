// Draws docs/pacing.svg: what paceline and a peer send to a provider whose limit moves.

import { writeFileSync } from "node:fs";
import { chart, fakeClock, mockVendor } from "paceline/testing";
import { CLIENTS } from "./pacing/clients.mjs";

const [COUNT, CAP] = [3000, 64];
/** From each second on, the requests a second that the provider allows. */
const LIMITS = [
  [0, 20],
  [50, 8],
  [110, 30],
];
const BIN_SECONDS = 2;
const [WIDTH, LEFT, CHART_HEIGHT, PANEL_HEIGHT, TOP] = [860, 48, 182, 215, 44];
const COLOURS = { accepted: "#5b9bd5", refused: "#d9480f", limit: "#1f2328", faint: "#59636e" };

async function trace(title, client) {
  const clock = fakeClock();
  const limitsOf = (requests) => [{ requests, burst: 40 }];
  const latency = () => 600 + 1200 * Math.random();
  const vendor = mockVendor({ latency, refusalLatency: 40, limits: limitsOf(LIMITS[0][1]) });
  for (const [second, requests] of LIMITS.slice(1)) {
    setTimeout(() => vendor.configure({ limits: limitsOf(requests) }), second * 1000);
  }
  const startedAt = performance.now();
  const batch = CLIENTS[client]({ fetch: vendor.fetch, url: vendor.url, count: COUNT, cap: CAP });
  const lost = await clock.run(batch);
  const seconds = clock.elapsed / 1000;
  clock.restore();

  const length = Math.floor(seconds / BIN_SECONDS) + 1;
  const bins = Array.from({ length }, () => ({ accepted: 0, refused: 0 }));
  for (const request of vendor.requests) {
    const bin = bins[Math.floor((request.startedAt - startedAt) / 1000 / BIN_SECONDS)];
    bin[request.status === 429 ? "refused" : "accepted"] += 1 / BIN_SECONDS;
  }
  const summary = `${Math.round(seconds)} s, ${vendor.count(429)} refused, ${lost} lost`;
  return { title, summary, bins, seconds };
}

const traces = [
  await trace("paceline, told only the cap", "paceline, limiter.fetch"),
  await trace("p-map + p-retry, 11 attempts", "p-map + p-retry"),
];
const roundUp = (value, step) => Math.ceil(value / step) * step;
const totals = traces.flatMap(({ bins }) => bins.map((bin) => bin.accepted + bin.refused));
const highest = roundUp(Math.max(...totals), 20);
const longest = roundUp(Math.max(...traces.map(({ seconds }) => seconds)), 30);
const text = (left, top, words, more = "") =>
  `<text x="${left}" y="${top}" ${more}>${words}</text>`;

function panel({ title, summary, bins }, index) {
  const step = (from, to, value) => ({ from: from * 1000, to: to * 1000, value });
  const series = (name, shape, steps) => ({ name, shape, colour: COLOURS[name], steps });
  const bars = (name) => {
    const steps = bins.map((bin, n) => step(n * BIN_SECONDS, (n + 1) * BIN_SECONDS, bin[name]));
    return series(name, "bars", steps);
  };
  const limit = LIMITS.map(([second, rate], n) =>
    step(second, LIMITS[n + 1]?.[0] ?? longest, rate),
  );
  const heading = `<tspan font-weight="600">${title}:</tspan> ${summary}`;
  return [
    `<g transform="translate(0 ${TOP + 16 + index * PANEL_HEIGHT})">`,
    text(LEFT, -2, heading, `fill="${COLOURS.limit}" font-size="14"`),
    chart({
      label: title,
      width: WIDTH,
      height: CHART_HEIGHT,
      spanMs: longest * 1000,
      top: highest,
      series: [bars("accepted"), bars("refused"), series("limit", "line", limit)],
    }),
    "</g>",
  ];
}

const key = (left, colour, height, words) =>
  `<rect x="${left}" y="${20 - height / 2}" width="14" height="${height}" fill="${colour}"/>${text(left + 20, 24, words)}`;

const height = TOP + traces.length * PANEL_HEIGHT - 10;
const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" role="img" font-family="system-ui, sans-serif" font-size="12" fill="${COLOURS.faint}">`,
  "<title>Requests accepted and refused each second, against a limit that moves</title>",
  '<rect width="100%" height="100%" fill="#fff"/>',
  text(LEFT, 24, `Requests a second: ${COUNT} items, cap ${CAP}, only Retry-After to go on`),
  key(520, COLOURS.accepted, 12, "accepted"),
  key(615, COLOURS.refused, 12, "429"),
  key(680, COLOURS.limit, 2, "the provider's limit"),
  ...traces.flatMap(panel),
  "</svg>\n",
];
writeFileSync(new URL("../docs/pacing.svg", import.meta.url), svg.join("\n"));
for (const { title, summary } of traces) console.log(`${title}: ${summary}`);
