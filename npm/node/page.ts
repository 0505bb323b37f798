// A report as one HTML page, with no script and nothing to fetch.

import { writeFile } from "node:fs/promises";
import { badValue, checkOptions, STRING } from "../api/options.ts";
import type { Report, ScopeReport, Times } from "../api/report.ts";
import { escaped } from "../chart/text.ts";
import { amount, count, elapsed } from "./figures.ts";
import { COLOURS, chartsOf, slicesABar } from "./page-charts.ts";
import { absolutePath } from "./path.ts";
import { failuresOf, limitOf, percent, summaryOf, type Use, usesOf } from "./summary.ts";

export interface WriteReportOptions {
  /** The page's heading. */
  title?: string | undefined;
}

/** The rest are limits of the user's own. */
const USE_COLOURS: Partial<Record<Use, string>> = {
  concurrency: "#5b9bd5",
  pace: "#3b4a6b",
  latency: "#a0785a",
  throttled: COLOURS.throttled,
  backoff: "#f0c36d",
  outage: COLOURS.outage,
  quota: COLOURS.refused,
  unauthorized: COLOURS.refused,
  paused: "#8c959f",
  unheld: "#8fd3c4",
  idle: "#e4e7eb",
};
const OWN_LIMIT = "#8467c9";

const STYLE = `
body{max-width:1000px;margin:32px auto;padding:0 16px;background:#f6f8fa;color:#1f2328;font:15px/1.5 system-ui,sans-serif}
h1{margin:0 0 12px;font-size:24px}
h2{margin:0;font-size:17px}
h3{margin:10px 0 0;font-size:12px;font-weight:600}
h1,h2,p{overflow-wrap:anywhere}
p{margin:2px 0}
summary{margin:0 21px 12px;cursor:pointer}
small,summary,.keys,h3{color:#59636e}
small{margin-left:6px;font-size:13px;font-weight:400}
section{margin:0 0 14px;padding:16px 20px;border:1px solid #d9dee4;border-radius:8px;background:#fff}
svg{display:block;width:100%;height:auto}
.times{display:flex;height:10px;margin:10px 0 4px;border-radius:5px;overflow:hidden}
.keys{display:flex;flex-wrap:wrap;gap:0 16px;font-size:13px}
.keys i{display:inline-block;width:11px;height:11px;margin-right:5px;border-radius:2px;vertical-align:middle}
body>.keys{position:sticky;top:0;padding:6px 21px 10px;background:inherit}`;

/** Writes a picture of a run to `path`: what each scope sent over time, and what held it back. */
export async function writeReport(
  path: string | URL,
  source: Report | { report(): Report },
  options: WriteReportOptions = {},
): Promise<void> {
  const file = absolutePath(path, "file");
  checkOptions(options, { title: STRING });
  const { report } = Object(source);
  const given: Report = typeof report === "function" ? report.call(source) : source;
  if (!Array.isArray(given?.scopes)) throw badValue("source", "a limiter or a report", source);
  await writeFile(file, pageOf(given, options.title ?? "paceline report"));
}

function pageOf(report: Report, title: string): string {
  const perBar = slicesABar(report);
  const scopes = report.scopes.toSorted((a, b) => +(a.type === "pool") - +(b.type === "pool"));
  const requests = scopes.filter(({ lane }) => lane === "request");
  // Their requests show what the provider saw, and they would mostly say it again.
  const workers = scopes.filter(
    ({ lane, name }) => lane === "task" && requests.some((it) => !name || it.name === name),
  );
  const sections = (some: ScopeReport[]) =>
    some.map((scope) => sectionOf(scope, report, perBar)).join("\n");
  const summary = scopes.length > 0 ? summaryOf(report) : ["No calls were made."];
  const legend = [
    key(COLOURS.sent, "sent"),
    key(COLOURS.refused, "refused"),
    key(`${COLOURS.limit};height:2px`, "limit in force"),
    key(`${COLOURS.outage}40`, "outage"),
    key(`${COLOURS.throttled}40`, "wait after a refusal"),
    key(`${COLOURS.paused}40`, "paused"),
  ];
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${escaped(title)}</title>
<style>${STYLE}</style>
<h1>${escaped(title)}</h1>
<section>
<h2>The run <small>${elapsed(report.elapsedMs)}, with a cap of ${count(report.concurrency)}</small></h2>
${summary.map((line) => `<p>${escaped(line)}</p>`).join("\n")}
${timesOf(report)}
</section>
<div class="keys">${legend.join("")}</div>
${sections(scopes.filter((scope) => !workers.includes(scope)))}
${workers.length > 0 ? `<details><summary>The tasks around these requests</summary>${sections(workers)}</details>` : ""}
</html>
`;
}

function sectionOf(scope: ScopeReport, report: Report, perBar: number): string {
  const { name, type, lane, succeeded, failed, sent, retries, throttled, tokens, spent } = scope;
  const calls = lane ? `${lane}s` : "calls";
  const [heading, note] = {
    scope: name ? [name, calls] : ["Tasks", "with no scope"],
    member: [name, `${calls}, in the pool`],
    pool: ["The pool's queue", `${calls} that wait for any member`],
    others: ["All other scopes", "together"],
  }[type];
  const facts = [
    type !== "pool" && `${count(succeeded)} succeeded`,
    failed > 0 && `${count(failed)} failed (${failuresOf([scope])})`,
    throttled > 0 && `${count(throttled)} refused`,
    retries > 0 && `${count(retries)} ${retries === 1 ? "retry" : "retries"}`,
    tokens > 0 && `${count(tokens)} tokens`,
    spent > 0 && `${amount(spent)} spent`,
    scope.limit && `limit: ${limitOf(scope.limit, report.concurrency)}`,
  ].filter(Boolean);
  const [rates, inFlight] = chartsOf(scope, report, perBar);
  return `<section>
<h2><bdi>${escaped(heading!)}</bdi> <small>${escaped(note!)}</small></h2>
<p>${escaped(facts.join(" · "))}</p>
${timesOf(scope)}
${sent > 0 ? `<h3>Calls a second</h3>${rates}\n<h3>Calls in flight</h3>${inFlight}` : ""}
</section>`;
}

/** One bar for the whole time, divided by what it went on. */
function timesOf(times: Times): string {
  const uses = usesOf(times).filter(({ share }) => share >= 0.01);
  const colour = (use: Use) => USE_COLOURS[use] ?? OWN_LIMIT;
  const parts = uses.map(
    ({ use, share }) =>
      `<i style="flex:${(100 * share).toFixed(1)};background:${colour(use)}"></i>`,
  );
  const keys = uses.map(({ use, share, words }) => key(colour(use), `${percent(share)} ${words}`));
  return `<div class="times">${parts.join("")}</div><div class="keys">${keys.join("")}</div>`;
}

function key(background: string, words: string): string {
  return `<span><i style="background:${background}"></i>${escaped(words)}</span>`;
}
