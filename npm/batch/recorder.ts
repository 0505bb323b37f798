import { HAS_ADDED, type OpenCheckpoint, type Stamped, type Stored } from "../api/checkpoint.ts";
import { ignore } from "../api/events.ts";
import { andThen, isThenable } from "../api/options.ts";
import { digest } from "../engine/queries.ts";
import type { StepKeeper } from "../runtime/ports.ts";
import { failureOf } from "./dead-letter.ts";
import { Fifo } from "./fifo.ts";
import type { Growth } from "./growth.ts";
import { type Identity, identifier, isCurrent } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import { keyOfPart, Records } from "./records.ts";
import { type Ended, isDone, type Numbered, Relay, type Sink, type Stop } from "./sink.ts";
import { ENDED, PENDING, type Source } from "./source.ts";

const RESTORED = { rejected: false, kind: "ok", isRestored: true, records: () => [] } as const;

interface Next<Item> {
  item: Item;
  identity?: Identity;
  stored?: Stored | undefined;
  /** It has a result of another version. */
  isOutdated?: boolean;
  added?: ReadonlyMap<string, Item>;
}

/** Stands at both ends of a batch: it looks items up as they are pulled, and records their ends. */
export class Recorder<Item> extends Relay<Item> implements Source<Item> {
  readonly records: Records;
  private readonly batch: BatchPort<Item>;
  private readonly source: Growth<Item>;
  private readonly identify: (item: Item, index: number) => Identity;
  /** Of an array, taken before any worker can have changed its items. */
  private readonly listed: Identity[] | undefined;
  /** For each item of an array, whether it has been found to have no record. */
  private readonly isNew: boolean[] = [];
  /** Of the items that are still to be recorded, by index. */
  private readonly unrecorded = new Map<number, Identity>();
  /** Those of them that have a result of another version, which a record of failure would replace. */
  private readonly outdated = new Set<number>();
  /** Pulled, and kept while it is looked up. */
  private next: Next<Item> | undefined = undefined;
  private isPending = true;
  /**
   * A rerun finds added items in another order than the run that made them. So that new ones do not
   * take the places under `maxItems` of those that are done, they wait until all of those are back.
   */
  private isCatchingUp = false;
  private readonly putOff = new Fifo<Next<Item>>();

  constructor(
    batch: BatchPort<Item>,
    source: Growth<Item> | undefined,
    sink: Sink<Item>,
    keys: Set<string>,
  ) {
    super(sink);
    const { options } = batch;
    if (options.job === undefined || !source) {
      throw new TypeError("checkpoint needs the options job and key, to know its items again");
    }
    batch.terms.drains = true;
    this.batch = batch;
    this.source = source;
    const identify = identifier(options, keys);
    const listed = (this.listed = source.list && Array.from(source.list, identify));
    this.identify = (item, index) => listed?.[index] ?? identify(item, index);
    this.records = new Records(batch);
  }

  get size(): number | undefined {
    return this.source.size;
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
    while (!this.isWaiting()) {
      if (this.next) {
        if (!this.isCatchingUp || this.next.stored || !this.isAdded(index)) return this.next.item;
        this.putOff.push(this.next);
        this.next = undefined;
      } else if (!this.isCatchingUp && this.putOff.size > 0) {
        this.next = this.putOff.shift();
        if (this.next.identity) this.next.identity.index = index;
      } else {
        const item = this.source.pull(index);
        if (item === ENDED) this.isCatchingUp = false;
        if (item === PENDING || (item === ENDED && this.putOff.size === 0)) return item;
        if (item === ENDED) continue;
        this.next = { item };
        if (!this.records.isOff) this.lookUp(this.next, index);
      }
    }
    return PENDING;
  }

  restore(item: Item, index: number): boolean {
    const { identity, stored, added, isOutdated } = this.next!;
    this.next = undefined;
    if (added && this.batch.options.maxItems !== undefined) this.isCatchingUp = true;
    if (isOutdated) this.outdated.add(index);
    if (stored)
      super.put({ item, index, result: stored.value, usage: stored.usage, added, ...RESTORED });
    else if (identity) this.unrecorded.set(index, identity);
    return !!stored;
  }

  close(): Promise<void> | undefined {
    return this.source.close();
  }

  override put(ended: Ended<Item>): void {
    const identity = this.unrecorded.get(ended.index);
    this.unrecorded.delete(ended.index);
    const keepsResult = this.outdated.delete(ended.index) && wasTurnedAway(ended);
    const release = () => ended.endDraining?.();
    if (!identity || keepsResult || this.wasCutOff(ended)) release();
    else this.records.write(identity, (opened) => record(opened, identity, ended), release);
    super.put(ended);
  }

  override end(cut: Stop | undefined): void {
    this.records.close((failure, abort) => super.end(failure ?? cut ?? abort));
  }

  /** A pack's steps are known again only by a pack of the very same items. */
  stepKeeper(items: readonly Numbered<unknown>[]): StepKeeper | undefined {
    const identities = items.flatMap(({ index }) => this.unrecorded.get(index) ?? []);
    if (identities.length < items.length) return undefined;
    const [first] = identities as [Identity];
    const all = (field: "key" | "stamp") =>
      items.length > 1 ? digest(JSON.stringify(identities.map((it) => it[field]))) : first[field];
    return keeperOf(this.records, first, [all("key")], all("stamp"));
  }

  private isAdded(index: number): boolean {
    return index >= (this.source.inputSize ?? Infinity);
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
    this.records.read(
      identity,
      (opened) => this.find(opened, identity, next),
      () => this.resume(),
    );
  }

  private find(opened: OpenCheckpoint, identity: Identity, next: Next<Item>) {
    const { key, index } = identity;
    const isAdded = this.isAdded(index);
    const stands = (found: Stamped | undefined) => {
      next.isOutdated = !!found && !isCurrent(identity, found.stamp, isAdded);
      return found && !next.isOutdated;
    };
    // A value of another version will not be used, and may be in a form that can no longer be read.
    const answer =
      this.batch.options.version !== undefined && opened.peek
        ? andThen(opened.peek(key), (found) => (stands(found) ? opened.read(key) : undefined))
        : opened.read(key);
    return andThen(answer, (stored) => {
      if (!stored || !stands(stored)) return;
      if (stored.stamp?.endsWith(HAS_ADDED) === false) return void (next.stored = stored);
      return andThen(opened.read(keyOfPart("added", [key])), (added) => {
        // If the list that belongs to the result has gone, only the worker can make it again.
        if (added?.stamp !== stored.stamp) return;
        const items: unknown = added?.value;
        if (Array.isArray(items))
          next.added = new Map(items.map((it) => [this.source.admit(it), it]));
        next.stored = stored;
      });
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

/** It failed because its work was not sent or not taken on, which says nothing about the item. */
function wasTurnedAway(ended: Ended<unknown>): boolean {
  if (isDone(ended)) return false;
  const [handoff, last] = [ended.ending?.handoff, ended.records().at(-1)];
  if (!last || handoff?.stop || handoff?.wasSent === false) return true;
  return ended.kind === "throttled" || ended.kind === "quota" || last.status === 401;
}

function record(opened: OpenCheckpoint, { key, stamp }: Identity, ended: Ended<unknown>) {
  const { result: value, usage, added } = ended;
  if (!isDone(ended)) return opened.write({ key, stamp, failure: failureOf(ended) });
  if (!added) return opened.write({ key, stamp, value, ...(usage && { usage }) });
  // The list goes first, so that no crash leaves a result without it.
  stamp += HAS_ADDED;
  const part = "added";
  const listed = opened.write({
    key: keyOfPart(part, [key]),
    part,
    stamp,
    value: [...added.values()],
  });
  return andThen(listed, () => opened.write({ key, stamp, value, ...(usage && { usage }) }));
}

function keeperOf(records: Records, item: Identity, names: string[], stamp: string): StepKeeper {
  return {
    stamp,
    within: (name) => keeperOf(records, item, [...names, name], stamp),
    read: () =>
      new Promise((resolve) => {
        records.readPart(
          "step",
          names,
          (it) => resolve(it?.stamp === stamp ? it : undefined),
          item,
        );
      }),
    write: (value) =>
      new Promise((resolve) => records.writePart("step", names, { stamp, value }, resolve, item)),
    hold: () => records.hold(),
    release: () => records.release(),
  };
}
