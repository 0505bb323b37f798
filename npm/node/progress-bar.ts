import { checkOptions, type Rule } from "../api/options.ts";
import type { Progress } from "../api/progress.ts";
import { printable } from "../api/reason.ts";
import type { RunningCall } from "../api/running.ts";
import { count, duration, elapsed } from "./figures.ts";
import { summaryOf } from "./summary.ts";

/** Often enough to show that a job is alive, seldom enough to leave a day's log readable. */
const LOG_EVERY = 10_000;
/** A limiter that began no earlier than this before a batch is taken to have begun with it. */
const SAME_START = 100;
const LONGEST_KEY = 40;
const LONGEST_TROUBLE = 200;
const NARROWEST_BAR = 10;
const WIDEST_BAR = 30;
/** With wrapping off, a terminal that has just shrunk cuts the line instead of scrolling. */
const [WRAP_OFF, WRAP_ON, ERASE_LINE] = ["\x1b[?7l", "\x1b[?7h", "\x1b[2K"];
const STREAM: Rule = [
  "a stream with a write method",
  (it) => typeof Object(it).write === "function",
];

export interface ProgressBarOptions {
  /** Where to draw. The default is standard error, which leaves standard output for results. */
  stream?: { write(text: string): unknown; isTTY?: boolean; columns?: number };
}

/**
 * An `onProgress` that redraws one line on a terminal, and prints plain lines anywhere else.
 * It ends with what limited the run.
 */
export function progressBar(options: ProgressBarOptions = {}): (progress: Progress) => void {
  checkOptions(options, { stream: STREAM });
  const { stream = process.stderr } = options;
  if (stream.isTTY && process.env.TERM !== "dumb") {
    return (progress) => {
      const line = fit(progress, (stream.columns || 80) - 1);
      const end = progress.state === "ended" ? "\n" : "";
      stream.write(`\r${ERASE_LINE}${WRAP_OFF}${line}${WRAP_ON}${end}${summary(progress)}`);
    };
  }
  let last: Progress | undefined;
  return (progress) => {
    if (last?.state === progress.state && last.state !== "ended") {
      if (progress.elapsedMs - last.elapsedMs < LOG_EVERY) return;
    }
    last = progress;
    stream.write(`${join(fieldsOf(progress), ", ")}\n${summary(progress)}`);
  };
}

function summary(progress: Progress): string {
  const { report, elapsedMs } = progress;
  if (!report || (report.scopes.length === 0 && progress.spent === undefined)) return "";
  const lines = summaryOf(report, progress, report.elapsedMs > elapsedMs + SAME_START);
  return lines.map((line) => `${line}\n`).join("");
}

/** On a narrow terminal, the field with the highest `rank` is the first to go. */
interface Field {
  rank: number;
  text: string;
}

function fieldsOf(progress: Progress): Field[] {
  const { total, done, failed, skipped, restored, retries, throttled, elapsedMs, etaMs, state } =
    progress;
  const { oldest, trouble, running, concurrency } = progress;
  const live = state !== "ended";
  const fields: [number, string | false][] = [
    [0, total === undefined ? `${count(done)} done` : `${count(done)}/${count(total)}`],
    [1, failed > 0 && `${count(failed)} failed`],
    [3, skipped > 0 && `${count(skipped)} skipped`],
    [9, restored > 0 && `${count(restored)} restored`],
    // Workers that wait for a held request, and the items of a pack, can outnumber the cap.
    [
      6,
      live &&
        (running > concurrency ? `${count(running)} begun` : `${running}/${concurrency} running`),
    ],
    [5, progress.rate > 0 && pace(progress.rate)],
    [8, retries > 0 && `${count(retries)} ${retries === 1 ? "retry" : "retries"}`],
    [7, throttled > 0 && `${count(throttled)} throttled`],
    [4, state === "running" && etaMs !== undefined && `ETA ${duration(etaMs)}`],
    [4, !live && `took ${elapsed(elapsedMs)}`],
    [2, state === "stopping" && "stopping"],
    [3, state === "running" && waiting(progress)],
    [2, trouble !== undefined && printable(trouble, LONGEST_TROUBLE)],
    [2, trouble === undefined && oldest !== undefined && stuck(oldest)],
  ];
  return fields.flatMap(([rank, text]) => (text === false ? [] : [{ rank, text }]));
}

function stuck({ key, scope, ageMs, waitingFor }: RunningCall): string {
  const name = key === undefined ? "a call" : `item ${printable(`${key}`, LONGEST_KEY)}`;
  const words: Partial<Record<typeof waitingFor, string>> = {
    worker: "in the worker's own code",
    request: "waiting for a request",
    task: "waiting for a task",
    answer: `waiting for ${printable(scope)} to answer`,
    body: `reading from ${printable(scope)}`,
    checkpoint: "waiting for the checkpoint",
    abort: "ignoring its signal",
  };
  return `oldest: ${name}, ${duration(ageMs)}, ${words[waitingFor] ?? `held: ${waitingFor}`}`;
}

function waiting({ limitedBy, limitedUntil }: Progress): string | false {
  // Full slots are how a healthy batch looks.
  if (limitedBy === undefined || limitedBy === "concurrency") return false;
  const left = limitedUntil === undefined ? 0 : limitedUntil - Date.now();
  if (limitedBy === "outage") return left > 0 ? `outage, next test in ${duration(left)}` : "outage";
  if (limitedBy === "latency") return "latency: the server is queueing";
  // A wait for the next turn of a steady pace is over before it could be read.
  return left >= 1_000 ? `waiting ${duration(left)}: ${limitedBy}` : `waiting: ${limitedBy}`;
}

/** The most that fits in `width` columns. The bar itself outranks only the details. */
function fit(progress: Progress, width: number): string {
  const fields = fieldsOf(progress);
  const { total, done, failed } = progress;
  for (let rank = 9; rank >= 0; rank--) {
    const text = join(
      fields.filter((field) => field.rank <= rank),
      "  ",
    );
    // A bar that resized with the text beside it would seem to jump back and forth.
    const cells = Math.min(WIDEST_BAR, Math.max(NARROWEST_BAR, Math.floor(width / 5)));
    const line =
      total === undefined ? text : `${bar(total ? (done + failed) / total : 1, cells)} ${text}`;
    if (line.length <= width) return line;
    if (rank <= 4 && text.length <= width) return text;
    // Half of why it is stuck is worth more than none.
    if (rank === 2 && (progress.oldest || progress.trouble)) return text.slice(0, width);
  }
  return count(done).slice(0, width);
}

function bar(fraction: number, cells: number): string {
  const share = Math.min(fraction, 1);
  const percent = `${Math.floor(share * 100)}%`.padStart(4);
  return `${"█".repeat(Math.floor(share * cells)).padEnd(cells, "░")} ${percent}`;
}

function join(fields: Field[], separator: string): string {
  return fields.map((field) => field.text).join(separator);
}

function pace(perSecond: number): string {
  if (perSecond < 1) return `${(perSecond * 60).toFixed(1)}/min`;
  return `${perSecond < 10 ? perSecond.toFixed(1) : count(Math.round(perSecond))}/s`;
}
