import type { OpenCheckpoint, Part, Stored } from "../api/checkpoint.ts";
import { ignore } from "../api/events.ts";
import { isThenable } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import { asBegun } from "../runtime/ambient.ts";
import { unwatch, type Watcher, watch } from "../runtime/signals.ts";
import { describe } from "./dead-letter.ts";
import { Fifo } from "./fifo.ts";
import type { Identity } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import type { Stop } from "./sink.ts";

/** How long an aborted batch still waits for a checkpoint that does not answer. */
const ABORT_GRACE = 5_000;

type Action<Answer> = (opened: OpenCheckpoint) => Answer | PromiseLike<Answer>;
/** Called even if the checkpoint has failed or is not open, and then with nothing. */
type After<Answer> = (answer?: Answer) => void;

/**
 * A batch's checkpoint, from its opening to its close. Any failure of it stops the batch. It takes
 * callbacks, so that a checkpoint that answers at once costs no promises.
 */
export class Records implements Watcher {
  /** Settles when the checkpoint has been closed, with its failure if it had one. */
  readonly closed: Promise<Stop | undefined>;
  aborted: AbortSignal | undefined = undefined;
  private readonly batch: Pick<BatchPort<unknown>, "job" | "terms" | "stop" | "begun">;
  private opened: OpenCheckpoint | undefined = undefined;
  /** Reads that wait for the opening, or for the read before them. */
  private readonly reads = new Fifo<() => void>();
  private isReading = true;
  private isCatchingUp = false;
  /** What the close has to wait for. */
  private holds = 0;
  private failure: Stop | undefined = undefined;
  private grace: ReturnType<typeof setTimeout> | undefined = undefined;
  private isOver = false;
  private onEnd: ((failure: Stop | undefined, abort?: Stop) => void) | undefined = undefined;
  private onClosed: (failure: Stop | undefined) => void = ignore;

  constructor(batch: Records["batch"]) {
    this.batch = batch;
    this.closed = new Promise((resolve) => (this.onClosed = resolve));
  }

  /** What is left is only being accounted for as skipped, which needs no checkpoint. */
  get isOff(): boolean {
    return this.failure !== undefined || this.aborted !== undefined;
  }

  /** `check` has the checkpoint before any read does. */
  open(open: () => OpenCheckpoint | PromiseLike<OpenCheckpoint>, check: Action<void>): void {
    watch(this.batch.terms.signals, this);
    const action = async () => check((this.opened = await open()));
    this.call("open", undefined, action, () => {
      this.isReading = false;
      this.readOn();
    });
  }

  /** A checkpoint is promised one read at a time. */
  read<Answer>(item: Identity | undefined, action: Action<Answer>, after: After<Answer>): void {
    const { opened, isOff } = this;
    if (this.isReading) return this.reads.push(() => this.read(item, action, after));
    if (!opened || isOff) return after();
    this.isReading = true;
    const done: After<Answer> = (answer) => {
      this.isReading = false;
      after(answer);
      this.readOn();
    };
    this.call(item ? "restore" : "read", item, () => action(opened), done);
  }

  write(
    item: Identity | undefined,
    action: Action<void>,
    after: After<void>,
    verb = "record",
  ): void {
    const { opened } = this;
    if (opened) this.call(item ? verb : "write to", item, () => action(opened), after);
    else after();
  }

  readPart(part: Part, names: string[], after: After<Stored | undefined>, item?: Identity): void {
    this.read(item, (opened) => opened.read(keyOfPart(part, names)), after);
  }

  writePart(
    part: Part,
    names: string[],
    stored: Stored,
    after: After<void> = ignore,
    item?: Identity,
  ): void {
    const record = { key: keyOfPart(part, names), part, ...stored };
    const verb = item && `record ${part} ${quoted(names.at(-1)!)} of`;
    this.write(item, (opened) => opened.write(record), after, verb);
  }

  /** Keeps the checkpoint open until the matching `release`. */
  hold(): void {
    this.holds++;
  }

  release(): void {
    if (--this.holds > 0 || !this.isOver) return;
    const { opened } = this;
    this.opened = undefined;
    if (opened) this.call("close", undefined, () => opened.close(), ignore);
    else this.finish();
  }

  close(after: (failure: Stop | undefined, abort?: Stop) => void): void {
    this.onEnd = after;
    this.isOver = true;
    this.hold();
    this.release();
  }

  fail(what: string, cause: unknown): void {
    const reason = `could not ${what}: ${describe(cause).message}`;
    this.batch.stop((this.failure ??= { code: "CHECKPOINT", cause, kind: "permanent", reason }));
  }

  onAbort(signal: AbortSignal): void {
    this.aborted ??= signal;
    this.grace ??= setTimeout(() => {
      this.finish({ code: "ABORTED", cause: signal.reason, kind: "permanent" });
    }, ABORT_GRACE);
  }

  /** In a loop, as thousands of reads that each answer at once would overflow the stack. */
  private readOn(): void {
    if (this.isCatchingUp) return;
    this.isCatchingUp = true;
    while (!this.isReading && this.reads.size > 0) this.reads.shift()();
    this.isCatchingUp = false;
  }

  /** Calls the checkpoint and then `after`, in this same turn if it answers at once. */
  private call<Answer>(
    verb: string,
    item: Identity | undefined,
    action: () => Answer | PromiseLike<Answer>,
    after: After<Answer>,
  ): void {
    const done = (answer?: Answer) => {
      after(answer);
      this.release();
    };
    const fail = (cause: unknown) => {
      const what = item ? `item ${item.index} (${quoted(item.key)})` : "the checkpoint";
      this.fail(`${verb} ${what}`, cause);
      done();
    };
    this.hold();
    let answer: Answer | PromiseLike<Answer>;
    try {
      answer = asBegun(this.batch.begun, action);
    } catch (cause) {
      return fail(cause);
    }
    if (isThenable(answer)) Promise.resolve(answer).then(done, fail);
    else done(answer);
  }

  private finish(abort?: Stop): void {
    const { onEnd, failure } = this;
    if (!onEnd) return;
    this.onEnd = undefined;
    clearTimeout(this.grace);
    unwatch(this.batch.terms.signals, this);
    onEnd(failure, abort);
    this.onClosed(failure);
  }
}

/** Checkpoints keep these, so they must be the same in every release. */
export function keyOfPart(part: Part, names: string[]): string {
  return `paceline:${part}:${JSON.stringify(names)}`;
}
