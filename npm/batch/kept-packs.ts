import { ignore } from "../api/events.ts";
import { keyOf } from "./identity.ts";
import type { BatchPort } from "./plan.ts";
import { keyOfPart, type Records } from "./records.ts";
import type { Numbered } from "./sink.ts";

export interface KeptPack {
  readonly name: string;
  readonly size: number;
}

/**
 * The packs that failed after a step had succeeded. A step's value is for its very items, so a rerun
 * makes those packs again, whatever else is missing around them.
 */
export class KeptPacks<Item> {
  private readonly batch: BatchPort<Item>;
  private readonly records: Records;
  private readonly byKey = new Map<string, KeptPack>();
  /** They are numbered, as a checkpoint cannot list its keys. */
  private count = 0;

  constructor(batch: BatchPort<Item>, records: Records) {
    this.batch = batch;
    this.records = records;
    records.read(
      undefined,
      async (opened) => {
        for (;;) {
          const keys = (await opened.read(keyOfPart("pack", [`${this.count}`])))?.value;
          if (!Array.isArray(keys)) return;
          const pack = { name: `${this.count++}`, size: keys.length };
          for (const key of keys) this.byKey.set(key, pack);
        }
      },
      ignore,
    );
  }

  find({ item, index }: Numbered<Item>): KeptPack | undefined {
    if (this.byKey.size === 0 || this.records.isOff) return undefined;
    return this.byKey.get(keyOf(this.batch.options, item, index));
  }

  keep(members: readonly Numbered<Item>[]): void {
    if (this.records.isOff || this.find(members[0]!)?.size === members.length) return;
    const value = members.map(({ item, index }) => keyOf(this.batch.options, item, index));
    this.records.writePart("pack", [`${this.count++}`], { value });
  }
}
