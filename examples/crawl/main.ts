// Crawls three sites from one page, each at its own pace. However it is stopped, running it again
// carries on at the frontier.
import { parseArgs } from "node:util";
import { createLimiter, mapSettled } from "paceline";
import { fileCheckpoint, progressBar } from "paceline/node";
import { HOME, startSites } from "./services.ts";

const { values: flags } = parseArgs({
  options: { checkpoint: { type: "string", default: "crawl.jsonl" }, verbose: { type: "boolean" } },
});

const limiter = createLimiter({
  concurrency: 8,
  perScope: () => ({ concurrency: 4 }),
  fetch: startSites((line) => flags.verbose && console.log(line)),
});

const outcomes = await mapSettled(
  [HOME],
  limiter,
  async (url, _index, call) => {
    const html = await (await call.fetch(url)).text();
    for (const [, href] of html.matchAll(/href="(.*?)"/g)) call.add(new URL(href!, url).href);
    return /<title>(.*)<\/title>/.exec(html)?.[1];
  },
  {
    key: (url) => url,
    maxItems: 10_000,
    checkpoint: fileCheckpoint(flags.checkpoint),
    job: "crawl",
    onProgress: progressBar(),
  },
);

const done = outcomes.filter(({ ok }) => ok);
const fresh = done.filter(({ attempts }) => attempts.length > 0);
console.log(`${done.length} of ${outcomes.length} pages read; ${fresh.length} just now.`);
