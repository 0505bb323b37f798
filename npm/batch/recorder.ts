import type { CheckpointRecord, OpenCheckpoint, Stored } from "../api/checkpoint.ts";
import { ignore } from "../api/events.ts";
import { isThenable } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import { unwatch, type Watcher, watch } from "../runtime/signals.ts";
import { describe, failureOf } from "./dead-letter.ts";
import { type Identity, identifier, isCurrent } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import { type Ended, isDone, Relay, type Sink, type Stop } from "./sink.ts";
import { ENDED, PENDING, type Source } from "./source.ts";

/** How long an aborted batch still waits for a checkpoint that does not answer. */
const ABORT_GRACE = 5_000;

const RESTORED = { rejected: false, kind: "ok", isRestored: true, records: () => [] } as const;

interface Next<Item> {
  item: Item;
  identity?: Identity;
  stored?: Stored | undefined;
}

/** Stands at both ends of a batch: it looks items up as they are pulled, and records their ends. */
export class Recorder<Item> extends Relay<Item> implements Source<Item>, Watcher {
  readonly size: number | undefined;
  /** Settles when the checkpoint has been closed, with its failure if it had one. */
  readonly closed: Promise<Stop | undefined>;
  private readonly batch: BatchPort<Item>;
  private readonly source: Source<Item>;
  private readonly identify: (item: Item, index: number) => Identity;
  /** Of an array, taken before any worker can have changed its items. */
  private readonly listed: Identity[] | undefined;
  /** For each item of an array, whether it has been found to have no record. */
  private readonly isNew: boolean[] = [];
  /** Of the items that are still to be recorded, by index. */
  private readonly unrecorded = new Map<number, Identity>();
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

  constructor(batch: BatchPort<Item>, source: Source<Item>, sink: Sink<Item>) {
    super(sink);
    const { options } = batch;
    if (options.job === undefined || options.key === undefined) {
      throw new TypeError("checkpoint needs the options job and key, to know its items again");
    }
    batch.terms.drains = true;
    this.batch = batch;
    this.source = source;
    this.size = source.size;
    const identify = identifier(options);
    const listed = (this.listed = source.list && Array.from(source.list, identify));
    this.identify = listed ? (_, index) => listed[index]! : identify;
    this.closed = new Promise((resolve) => (this.onClosed = resolve));
  }

  get isHolding(): boolean {
    return !!(this.next ?? this.source.isHolding);
  }

  override onStart(): void {
    super.onStart();
    watch(this.batch.terms.signals, this);
    this.call(
      "open the checkpoint",
      undefined,
      () => this.open(),
      () => this.resume(),
    );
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
    const { identity, stored } = this.next!;
    this.next = undefined;
    if (stored) super.put({ item, index, result: stored.value, ...RESTORED });
    else if (identity) this.unrecorded.set(index, identity);
    return !!stored;
  }

  close(): Promise<void> | undefined {
    return this.source.close();
  }

  override put(ended: Ended<Item>): void {
    const identity = this.unrecorded.get(ended.index);
    this.unrecorded.delete(ended.index);
    const release = () => ended.endDraining?.();
    if (!identity || !this.opened || this.wasCutOff(ended)) release();
    else
      this.call("record", identity, () => this.opened!.write(recordOf(identity, ended)), release);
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

  /** Finds an array's changed items now, so that the batch does not stop for one hours into its run. */
  private async open(): Promise<void> {
    const { job, options } = this.batch;
    const opened = (this.opened = await options.checkpoint!.open(job));
    if (options.version !== undefined) return;
    for (const identity of this.listed ?? []) {
      if (this.isOff()) return;
      const answer = (opened.peek ?? opened.read).call(opened, identity.key);
      const found = isThenable(answer) ? await answer : answer;
      this.isNew.push(!found);
      if (found) isCurrent(identity, found.stamp);
    }
  }

  private lookUp(next: Next<Item>, index: number): void {
    let identity: Identity;
    try {
      identity = next.identity = this.identify(next.item, index);
    } catch (cause) {
      return this.fail("identify an item", cause);
    }
    if (this.isNew[index]) return;
    this.isPending = true;
    const { key, stamp } = identity;
    const isVersioned = this.batch.options.version !== undefined;
    const read = () => (isVersioned ? this.opened!.read(key, stamp) : this.opened!.read(key));
    this.call("restore", identity, read, (stored) => {
      try {
        if (stored && isCurrent(identity, stored.stamp)) next.stored = stored;
      } catch (cause) {
        this.fail("use the checkpoint", cause);
      }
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
    item: Identity | undefined,
    action: () => Answer | PromiseLike<Answer>,
    after: (answer?: Answer) => void,
  ): void {
    const done = (answer?: Answer) => {
      after(answer);
      this.busy--;
      this.closeWhenIdle();
    };
    const fail = (cause: unknown) => {
      this.fail(item ? `${verb} item ${item.index} (${quoted(item.key)})` : verb, cause);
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

function recordOf({ key, stamp }: Identity, ended: Ended<unknown>): CheckpointRecord {
  return isDone(ended)
    ? { key, stamp, value: ended.result }
    : { key, stamp, failure: failureOf(ended) };
}
