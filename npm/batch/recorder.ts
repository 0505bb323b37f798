import type { Checkpoint, CheckpointRecord, OpenCheckpoint, Stored } from "../api/checkpoint.ts";
import { ignore } from "../api/events.ts";
import type { BatchOptions } from "../api/types.ts";
import { unwatch, type Watcher, watch } from "../runtime/signals.ts";
import { deadLetter, describe } from "./dead-letter.ts";
import { type KeyOf, uniqueKeys } from "./keys.ts";
import type { BatchPort } from "./plan.ts";
import { type Ended, isDone, Relay, type Sink, type Stop } from "./sink.ts";
import { ENDED, PENDING, type Source } from "./source.ts";

/** How long an aborted batch still waits for a checkpoint that does not answer. */
const ABORT_GRACE = 5_000;

const RESTORED = { rejected: false, kind: "ok", isRestored: true, records: () => [] } as const;

interface Next<Item> {
  item: Item;
  key?: string;
  stored?: Stored | undefined;
}

/** Stands at both ends of a batch: it looks items up as they are pulled, and records their ends. */
export class Recorder<Item> extends Relay<Item> implements Source<Item>, Watcher {
  readonly size: number | undefined;
  /** Settles when the checkpoint has been closed, with its failure if it had one. */
  readonly closed: Promise<Stop | undefined>;
  private readonly batch: BatchPort<Item>;
  private readonly checkpoint: Checkpoint;
  private readonly source: Source<Item>;
  private readonly keyOf: KeyOf<Item>;
  /** Of the items that are still to be recorded, by index. */
  private readonly keys = new Map<number, string>();
  /** Pulled, and kept while it is looked up. */
  private next: Next<Item> | undefined = undefined;
  private opened: OpenCheckpoint | undefined = undefined;
  private isPending = true;
  /** Calls to the checkpoint that have yet to return. */
  private busy = 0;
  private failure: Stop | undefined = undefined;
  private aborted: AbortSignal | undefined = undefined;
  private grace: ReturnType<typeof setTimeout> | undefined = undefined;
  /** From the batch's end until the sink is told of it. */
  private ending: { cut: Stop | undefined } | undefined = undefined;
  private isOver = false;
  private onClosed: (failure: Stop | undefined) => void = ignore;

  constructor(
    batch: BatchPort<Item>,
    options: BatchOptions<Item>,
    source: Source<Item>,
    sink: Sink<Item>,
  ) {
    super(sink);
    if (options.job === undefined || options.key === undefined) {
      throw new TypeError("checkpoint needs the options job and key, to know its items again");
    }
    batch.terms.drains = true;
    this.batch = batch;
    this.checkpoint = options.checkpoint!;
    this.source = source;
    this.size = source.size;
    this.keyOf = uniqueKeys((item, index) => batch.keyOf(item, index), source.list);
    this.closed = new Promise((resolve) => (this.onClosed = resolve));
  }

  override onStart(): void {
    super.onStart();
    watch(this.batch.terms.signals, this);
    const open = async () => (this.opened = await this.checkpoint.open(this.batch.job));
    this.call("open the checkpoint", undefined, open, () => this.resume());
  }

  pull(index: number): Item | typeof ENDED | typeof PENDING {
    if (!this.next && !this.isWaiting()) {
      const item = this.source.pull(index);
      if (item === PENDING || item === ENDED) return item;
      this.next = { item };
      if (!this.isOff()) this.lookUp(this.next, index);
    }
    return this.isWaiting() ? PENDING : this.next!.item;
  }

  restore(item: Item, index: number): boolean {
    const { key, stored } = this.next!;
    this.next = undefined;
    if (stored) super.put({ item, index, result: stored.value, ...RESTORED });
    else if (key !== undefined) this.keys.set(index, key);
    return !!stored;
  }

  close(): Promise<void> | undefined {
    return this.source.close();
  }

  override put(ended: Ended<Item>): void {
    const key = this.keys.get(ended.index);
    this.keys.delete(ended.index);
    const release = () => ended.endDraining?.();
    if (key === undefined || !this.opened || this.wasCutOff(ended)) release();
    else this.call("record", key, () => this.opened!.write(recordOf(key, ended)), release);
    super.put(ended);
  }

  override end(cut: Stop | undefined): void {
    this.ending = { cut };
    this.isOver = true;
    this.closeWhenIdle();
  }

  onAbort(signal: AbortSignal): void {
    this.aborted ??= signal;
    this.grace ??= setTimeout(() => {
      this.finish({ code: "ABORTED", cause: signal.reason, kind: "permanent" });
    }, ABORT_GRACE);
  }

  /** What is left is only being accounted for as skipped, which needs no checkpoint. */
  private isOff(): boolean {
    return this.failure !== undefined || this.aborted !== undefined;
  }

  private isWaiting(): boolean {
    return this.isPending && !this.isOff();
  }

  private lookUp(next: Next<Item>, index: number): void {
    try {
      next.key = this.keyOf(next.item, index);
    } catch (cause) {
      return this.fail("get a key", cause);
    }
    this.isPending = true;
    const read = () => this.opened!.read(next.key!);
    this.call("restore", next.key, read, (stored) => {
      next.stored = stored;
      this.resume();
    });
  }

  private resume(): void {
    this.isPending = false;
    this.batch.fill();
  }

  /** The item did not fail: the batch ended before it could finish. */
  private wasCutOff(ended: Ended<Item>): boolean {
    const { aborted } = this;
    return !!ended.isSkipped || (!!aborted && ended.rejected && ended.result === aborted.reason);
  }

  /** Calls the checkpoint and then `after`, in this same turn if it answers at once. */
  private call<Answer>(
    verb: string,
    key: string | undefined,
    action: () => Answer | PromiseLike<Answer>,
    after: (answer?: Answer) => void,
  ): void {
    const done = (answer?: Answer) => {
      after(answer);
      this.busy--;
      this.closeWhenIdle();
    };
    const fail = (cause: unknown) => {
      this.fail(key === undefined ? verb : `${verb} the item ${JSON.stringify(key)}`, cause);
      done();
    };
    this.busy++;
    let answer: Answer | PromiseLike<Answer>;
    try {
      answer = action();
    } catch (cause) {
      return fail(cause);
    }
    if (isThenable(answer)) Promise.resolve(answer).then(done, fail);
    else done(answer);
  }

  private fail(what: string, cause: unknown): void {
    const reason = `could not ${what}: ${describe(cause).message}`;
    this.batch.stop((this.failure ??= { code: "CHECKPOINT", cause, kind: "permanent", reason }));
  }

  private closeWhenIdle(): void {
    if (!this.isOver || this.busy > 0) return;
    const { opened } = this;
    this.opened = undefined;
    if (opened) this.call("close the checkpoint", undefined, () => opened.close(), ignore);
    else this.finish();
  }

  private finish(abort?: Stop): void {
    const { ending, failure } = this;
    if (!ending) return;
    this.ending = undefined;
    clearTimeout(this.grace);
    unwatch(this.batch.terms.signals, this);
    super.end(failure ?? ending.cut ?? abort);
    this.onClosed(failure);
  }
}

function recordOf(key: string, ended: Ended<unknown>): CheckpointRecord {
  return isDone(ended) ? { key, value: ended.result } : deadLetter(key, ended);
}

function isThenable<Value>(value: Value | PromiseLike<Value>): value is PromiseLike<Value> {
  return typeof (value as PromiseLike<Value> | undefined)?.then === "function";
}
