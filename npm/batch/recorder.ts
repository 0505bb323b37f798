import type { CheckpointRecord, OpenCheckpoint, Stored } from "../api/checkpoint.ts";
import { ignore } from "../api/events.ts";
import { andThen, isThenable } from "../api/options.ts";
import { failureOf } from "./dead-letter.ts";
import { type Identity, identifier, isCurrent } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import { Records } from "./records.ts";
import { type Ended, isDone, Relay, type Sink, type Stop } from "./sink.ts";
import { ENDED, PENDING, type Source } from "./source.ts";

const RESTORED = { rejected: false, kind: "ok", isRestored: true, records: () => [] } as const;

interface Next<Item> {
  item: Item;
  identity?: Identity;
  stored?: Stored | undefined;
}

/** Stands at both ends of a batch: it looks items up as they are pulled, and records their ends. */
export class Recorder<Item> extends Relay<Item> implements Source<Item> {
  readonly size: number | undefined;
  readonly records: Records;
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
  private isPending = true;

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
    this.records = new Records(batch);
  }

  get isHolding(): boolean {
    return !!(this.next ?? this.source.isHolding);
  }

  override onStart(): void {
    super.onStart();
    const { job, options } = this.batch;
    this.records.open(
      () => options.checkpoint!.open(job),
      (opened) => this.checkList(opened),
    );
    // Its turn comes once the checkpoint is open.
    this.records.read(undefined, ignore, () => this.resume());
  }

  pull(index: number): Item | typeof ENDED | typeof PENDING {
    if (!this.next && !this.isWaiting()) {
      const item = this.source.pull(index);
      if (item === PENDING || item === ENDED) return item;
      this.next = { item };
      if (!this.records.isOff) this.lookUp(this.next, index);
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
    if (!identity || this.wasCutOff(ended)) release();
    else this.records.write(identity, () => recordOf(identity, ended), release);
    super.put(ended);
  }

  override end(cut: Stop | undefined): void {
    this.records.close((failure, abort) => super.end(failure ?? cut ?? abort));
  }

  private isWaiting(): boolean {
    return this.isPending && !this.records.isOff;
  }

  /** Finds an array's changed items now, so that the batch does not stop for one hours into its run. */
  private async checkList(opened: OpenCheckpoint): Promise<void> {
    if (this.batch.options.version !== undefined) return;
    for (const identity of this.listed ?? []) {
      if (this.records.isOff) return;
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
      return this.records.fail("identify an item", cause);
    }
    if (this.isNew[index]) return;
    this.isPending = true;
    const isVersioned = this.batch.options.version !== undefined;
    const read = (opened: OpenCheckpoint) =>
      isVersioned && opened.peek ? readIfCurrent(opened, identity) : opened.read(identity.key);
    this.records.read(identity, read, (stored) => {
      try {
        if (stored && isCurrent(identity, stored.stamp)) next.stored = stored;
      } catch (cause) {
        this.records.fail("use the checkpoint", cause);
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
    const { aborted } = this.records;
    return !!ended.isSkipped || (!!aborted && ended.rejected && ended.result === aborted.reason);
  }
}

/** A value of another version will not be used, and may be in a form that can no longer be read. */
function readIfCurrent(opened: OpenCheckpoint, identity: Identity): ReturnType<typeof opened.read> {
  return andThen(opened.peek!(identity.key), (found) =>
    found && isCurrent(identity, found.stamp) ? opened.read(identity.key) : undefined,
  );
}

function recordOf({ key, stamp }: Identity, ended: Ended<unknown>): CheckpointRecord {
  return isDone(ended)
    ? { key, stamp, value: ended.result }
    : { key, stamp, failure: failureOf(ended) };
}
