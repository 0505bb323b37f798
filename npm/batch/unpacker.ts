import { DEFAULT_LIMITS } from "../api/options.ts";
import type { ItemCall as WorkerCall } from "../api/types.ts";
import { makePrintable } from "../evidence/response.ts";
import { callOf } from "../runtime/attempt.ts";
import { type Judgement, judgementOf } from "../runtime/judge.ts";
import { hasDoneStep } from "../runtime/step.ts";
import { sum } from "../runtime/usage.ts";
import { ItemCall } from "./item.ts";
import { isError, misfit, type Packing } from "./packed.ts";
import { type Pack, type Packer, type Past, packOf } from "./packer.ts";
import type { BatchPort } from "./plan.ts";
import { type Ended, isDone, Relay, type Sink, type Stop } from "./sink.ts";

/** Quarters find a bad item in as many calls as halves do, in half the rounds. */
const PIECES = 4;
/** These are about the key or the address, whatever was sent. */
const NOT_OF_CONTENT = [401, 403, 404];
/** The items that may fail alone in a row, and if each piece pays again for work that had succeeded. */
const MOST_FAILURES = 256;
const MOST_PAID_FAILURES = 64;
/** Before an item that failed within its pack is sent alone, if it was given no hint. */
const REST = 500;

/** The sink that gives each item its part of a pack's end, or hands it back in a smaller pack. */
export class Unpacker<Item> extends Relay<Pack<Item>, Item> {
  private readonly batch: BatchPort<Item>;
  private readonly packer: Packer<Item>;
  private readonly packing: Packing<Item>;
  /** What each `Error` that stood in place of a result means. */
  private readonly verdicts = new WeakMap<Error, Judgement>();
  /** Items that have failed alone since anything succeeded. */
  private streak = 0;

  constructor(
    batch: BatchPort<Item>,
    packer: Packer<Item>,
    sink: Sink<Item>,
    packing: Packing<Item>,
  ) {
    super(sink);
    this.batch = batch;
    this.packer = packer;
    this.packing = packing;
  }

  /** The outcome that the others wait for may be in a pack that has yet to go. */
  override get isJammed(): boolean {
    return super.isJammed && !this.packer.hasPacks;
  }

  readonly worker = async ({ members }: Pack<Item>, _index: number, call: WorkerCall<Item>) => {
    const { worker } = this.packing;
    const results = await worker(
      members.map(({ item }) => item),
      call,
    );
    if (!Array.isArray(results) || results.length !== members.length) return results;
    for (const error of results.filter(isError)) {
      if (members.length === 1) throw error;
      this.verdicts.set(error, await judgementOf(callOf(call), error));
    }
    // A copy, as the worker may go on to use its array for the next pack.
    return results.slice();
  };

  override put(ended: Ended<Pack<Item>>): void {
    const { item: pack, usage } = ended;
    const past = {
      records: [...(pack.records ?? []), ...ended.records()],
      usage: usage ? sum(pack.usage, usage, 1 / pack.members.length) : pack.usage,
    };
    if (isDone(ended)) this.streak = 0;
    else if (pack.members.length === 1 && !ended.isSkipped) this.streak++;
    // The pack keeps its slot until all its items are recorded.
    let holds = 1;
    const endDraining = () => --holds === 0 && ended.endDraining?.();
    if (pack.members.length > 1 && ended instanceof ItemCall && this.isWorthSplitting(ended)) {
      this.packer.handBack(piecesOf({ ...pack, ...past }), 0);
    } else {
      if (!isDone(ended) && ended instanceof ItemCall && hasDoneStep(ended))
        this.packer.kept?.keep(pack.members);
      for (const own of this.endsOf(ended, past)) {
        holds++;
        this.inner.put(Object.assign(own, { endDraining }));
      }
    }
    endDraining();
  }

  override end(cut: Stop | undefined): void {
    this.packer.onEnd();
    super.end(cut);
  }

  /** The ends of its items, but for those that are handed back to be sent alone. */
  private endsOf(ended: Ended<Pack<Item>>, past: Past): Ended<Item>[] {
    const { members, options } = ended.item;
    const [{ usage }, records] = [past, () => past.records];
    const failure = failureOfAll(ended);
    if (failure)
      return members.map(({ item, index }) => ({ item, index, usage, records, ...failure }));

    const call = ended as Ended<unknown> as ItemCall;
    const ends: Ended<Item>[] = [];
    const again: Pack<Item>[] = [];
    let [wait, added] = [0, call.added as Ended<Item>["added"]];
    for (const [at, member] of members.entries()) {
      const [{ item, index }, result] = [member, (call.result as unknown[])[at]];
      const verdict = isError(result) && this.verdicts.get(result);
      if (!verdict) {
        ends.push({ item, index, result, rejected: false, kind: call.kind, usage, records, added });
        // What the pack has added is kept once, with the first of its items.
        added = undefined;
        continue;
      }
      const own = [
        ...past.records.slice(0, -1),
        { ...past.records.at(-1)!, ...verdict, error: result },
      ];
      const maxAttempts = call.terms.maxAttempts
        ? call.terms.maxAttempts - call.attempts
        : undefined;
      if ((maxAttempts ?? 1) > 0 && this.isWorthRetrying(call, verdict)) {
        again.push({ ...packOf([member], { ...options, maxAttempts }), records: own, usage });
        wait = Math.max(wait, verdict.waitMs ?? REST);
      } else {
        const { kind } = verdict;
        ends.push({ item, index, result, rejected: true, kind, usage, records: () => own });
      }
    }
    if (again.length > 0) this.packer.handBack(again, wait);
    return ends;
  }

  private isWorthSplitting(call: ItemCall): boolean {
    const { failure, handoff } = call.ending ?? {};
    if (!handoff || handoff.kind === "ok" || handoff.stop) return false;
    if (failure) return failure.code === "tooLarge";
    const { kind, status = 0, wasServed } = handoff;
    const isOfContent = kind === "permanent" ? !NOT_OF_CONTENT.includes(status) : status === 500;
    // When every item fails alone too, the fault is not in any of them.
    const patience =
      wasServed || hasDoneStep(call)
        ? MOST_PAID_FAILURES
        : Math.max(MOST_FAILURES, this.packing.size);
    return isOfContent && this.streak < patience && isSafeToRepeat(call);
  }

  private isWorthRetrying(call: ItemCall, { kind, waitMs = 0 }: Judgement): boolean {
    const { maxWait = DEFAULT_LIMITS.maxWait } = this.batch.runtime.options;
    return (
      (kind === "transient" || kind === "throttled") && waitMs <= maxWait && isSafeToRepeat(call)
    );
  }
}

/** As for any worker: a limiter's `idempotent` does not cover one that has had a request served. */
function isSafeToRepeat({ terms, ending }: ItemCall): boolean {
  return terms.idempotent === true && (terms.isIdempotentOwn || !ending?.handoff.wasServed);
}

/** Unless the pack has a result for each item. */
function failureOfAll(ended: Ended<Pack<unknown>>) {
  const { item, result, rejected, kind, ending, isSkipped = false } = ended;
  const error = rejected ? undefined : misfit(result, item.members.length, item.members[0]!.index);
  if (error && kind === "ok") return { result: error, rejected: true, kind: "permanent" as const };
  // A failure that was returned, such as a `Response`, says more than its shape does.
  if (error) makePrintable(result);
  return rejected || error ? { result, rejected: true, kind, ending, isSkipped } : undefined;
}

function piecesOf<Item>({ members, options, ...past }: Pack<Item>): Pack<Item>[] {
  const size = Math.ceil(members.length / PIECES);
  return Array.from({ length: Math.ceil(members.length / size) }, (_, at) => ({
    ...past,
    ...packOf(members.slice(at * size, (at + 1) * size), options),
  }));
}
