import type { Stored } from "../api/checkpoint.ts";
import { AMOUNT, badValue, checkedBudget } from "../api/options.ts";
import type { Budget } from "../api/usage.ts";
import type { Balance } from "../generated/wire.ts";
import { noteBatchBudget } from "../runtime/account.ts";
import { Till } from "../runtime/till.ts";
import type { BatchPort } from "./plan.ts";
import type { Records } from "./records.ts";
import { Relay, type Sink, type Stop } from "./sink.ts";

/** The record runs ahead of the total by this share of it, so a long job seldom writes one. */
const LEAD = 0.001;

/** What a checkpoint keeps, so it must be read in every release. */
interface Recorded {
  spent: number;
  /** The most that a call has cost beyond what its request or its `cost` showed. */
  dearest: number;
}

const NOTHING: Recorded = { spent: 0, dearest: 0 };

/** A batch's own `budget`. With a checkpoint, it goes on from what earlier runs have spent. */
export class BatchBudget<Item> extends Relay<Item> {
  private readonly batch: BatchPort<Item>;
  private readonly budget: Budget;
  private readonly records: Records | undefined;
  private readonly till = new Till((balance) => this.onBalance(balance));
  /** With the calls in flight, since a process that dies leaves them to be billed all the same. */
  private total = 0;
  /** Unset until the checkpoint has been read, so that nothing is written over what it holds. */
  private recorded: Recorded | undefined = undefined;
  private isWriting = false;
  private isOver = false;

  constructor(batch: BatchPort<Item>, records: Records | undefined, sink: Sink<Item>) {
    super(sink);
    this.batch = batch;
    this.budget = checkedBudget(batch.options.budget!);
    this.records = records;
    batch.terms.till = this.till;
    noteBatchBudget();
  }

  /** Reads take turns, so this one is answered before any item is let through. */
  override onStart(): void {
    if (this.records) this.records.readPart("budget", [], (stored) => this.restore(stored));
    else this.till.set(this.batch.runtime.events(), this.budget);
    super.onStart();
  }

  override end(cut: Stop | undefined): void {
    this.isOver = true;
    if (this.till.number) this.batch.runtime.events().endBudget(this.till.number, !!this.records);
    this.record();
    super.end(cut);
  }

  private restore({ value }: Stored = { value: NOTHING }): void {
    const [records, [allowed, isAmount]] = [this.records!, AMOUNT];
    if (records.isOff || this.isOver) return;
    const { spent, dearest } = Object(value) as Recorded;
    for (const amount of [spent, dearest]) {
      if (isAmount(amount)) continue;
      return records.fail("restore the budget", badValue("what was spent", allowed, amount));
    }
    Object.assign(this.till, (this.recorded = { spent, dearest }));
    this.total = spent;
    this.till.set(this.batch.runtime.events(), this.budget);
  }

  private onBalance({ expected }: Balance): void {
    this.total = this.till.spent + Math.max(0, expected);
    this.record();
  }

  /** One write at a time, so that the last stands. */
  private record(): void {
    const { records, recorded, total } = this;
    if (!records || recorded === undefined || this.isWriting) return;
    const lead = this.isOver ? 0 : LEAD * total;
    const { dearest } = this.till;
    const isClose = total <= recorded.spent && recorded.spent <= total + 2 * lead;
    if (isClose && (dearest === recorded.dearest || !this.isOver)) return;
    this.isWriting = true;
    records.writePart(
      "budget",
      [],
      { value: (this.recorded = { spent: total + lead, dearest }) },
      () => {
        this.isWriting = false;
        this.record();
      },
    );
  }
}
