import { type ErrorCode, PacelineError } from "../api/errors.ts";
import type { AttemptRecord, Kind, Outcome } from "../api/outcome.ts";
import type { Usage } from "../api/usage.ts";
import type { Ending } from "../generated/wire.ts";

export interface Numbered<Item> {
  readonly item: Item;
  readonly index: number;
}

/** An item that has its result. */
export interface Ended<Item> extends Numbered<Item> {
  readonly result: unknown;
  readonly rejected: boolean;
  readonly kind: Kind;
  /** The result is from an earlier run. */
  readonly isRestored?: boolean;
  /** It was never sent, because its batch or its scope had stopped. */
  readonly isSkipped?: boolean;
  readonly usage?: Usage | undefined;
  /** What its worker added to the batch, by key. */
  readonly added?: ReadonlyMap<string, Item> | undefined;
  /** What the core said of its call, if it had more to say than that it succeeded. */
  readonly ending?: Ending | undefined;
  records(): readonly AttemptRecord[];
  /** Frees the slot that a call of a checkpointed batch keeps until it is recorded. */
  endDraining?(): void;
}

/** Why a batch starts nothing more. */
export interface Stop {
  code: ErrorCode;
  cause: unknown;
  /** What the items that never started are said to be. */
  kind: Kind;
  /** In words, if `cause` does not say it all. */
  reason?: string;
}

/** A stop, with the one error that all its skipped items share. */
export interface Skipping extends Stop {
  skipped: PacelineError;
}

/** Where a batch's results go. */
export interface Sink<Item> {
  /** False while its reader is behind. The sink calls `fill` when this or `isJammed` changes. */
  readonly hasRoom: boolean;
  /** Too many outcomes are waiting for an earlier item, so no later one should be pulled. */
  readonly isJammed: boolean;
  readonly ignoresRecords?: boolean;
  /** Someone takes the outcomes at their own pace. */
  readonly hasReader?: boolean;
  onStart?(): void;
  put(ended: Ended<Item>): void;
  /** The batch has stopped, though calls may still be running. */
  onStop?(stop: Stop): void;
  /** Every item that was pulled has been put. `cut` is set if the source may have had more. */
  end(cut: Stop | undefined): void;
}

/** For a batch that has ended, which a socket may keep, but need not keep its results. */
export const NOWHERE: Sink<unknown> = { hasRoom: true, isJammed: false, put() {}, end() {} };

/** A sink that passes everything on to another. */
export class Relay<Item, Next = Item> implements Sink<Item> {
  protected inner: Sink<Next>;

  constructor(sink: Sink<Next>) {
    this.inner = sink;
  }

  get hasRoom(): boolean {
    return this.inner.hasRoom;
  }

  get isJammed(): boolean {
    return this.inner.isJammed;
  }

  onStart(): void {
    this.inner.onStart?.();
  }

  put(ended: Ended<Item>): void {
    this.inner.put(ended as Ended<unknown> as Ended<Next>);
  }

  onStop(stop: Stop): void {
    this.inner.onStop?.(stop);
  }

  end(cut: Stop | undefined): void {
    this.inner.end(cut);
    this.inner = NOWHERE;
  }
}

export function isDone({ kind, rejected }: Ended<unknown>): boolean {
  return kind === "ok" && !rejected;
}

/** Running calls finish, and the error that ends the batch hands over what it had done. */
export function isGraceful(stop: Stop | undefined): boolean {
  return stop?.code === "STOPPED" || stop?.code === "CHECKPOINT";
}

export function outcomeOf<Item, Result>(ended: Ended<Item>): Outcome<Item, Result> {
  const { item, index, kind, result } = ended;
  const attempts = ended.records();
  const outcome = ended.rejected
    ? { ok: false, status: "rejected", reason: result, item, index, kind, attempts }
    : { ok: kind === "ok", status: "fulfilled", value: result, item, index, kind, attempts };
  if (ended.usage) Object.assign(outcome, { usage: ended.usage });
  return outcome as Outcome<Item, Result>;
}

const REASONS: Partial<Record<ErrorCode, string>> = {
  STOPPED: "it was told to stop",
  ABORTED: "it was aborted",
  SOURCE_FAILED: "its source threw",
};

function reasonOf({ code, cause, reason }: Stop): string {
  return reason ?? REASONS[code] ?? (cause as PacelineError).message;
}

export function skipping(stop: Stop): Skipping {
  const message = `the item was skipped, because its batch stopped: ${reasonOf(stop)}`;
  const skipped = new PacelineError("SKIPPED", message, { cause: stop.cause });
  // Nothing is wrong with an item that was only stopped, and it is worth running again.
  return { ...stop, kind: stop.kind === "permanent" ? "transient" : stop.kind, skipped };
}

export function neverSent<Item>(
  { item, index }: Numbered<Item>,
  { skipped: result, kind }: Skipping,
  records: readonly AttemptRecord[] = [],
): Ended<Item> {
  return { item, index, result, rejected: true, kind, isSkipped: true, records: () => records };
}

/** For an item that cannot be run, as when an option's function throws for it. */
export function unfit<Item>(item: Item, index: number, result: unknown): Ended<Item> {
  return { item, index, result, rejected: true, kind: "permanent", records: () => [] };
}

export function cutShortError(stop: Stop, outcomes?: Outcome[]): PacelineError {
  const { code, cause } = stop;
  const retryAt = cause instanceof PacelineError ? cause.retryAt : undefined;
  const message = `the batch was cut short: ${reasonOf(stop)}`;
  return new PacelineError(code, message, { cause, retryAt, ...(outcomes && { outcomes }) });
}
