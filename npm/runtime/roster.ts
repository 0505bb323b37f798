import { PacelineError } from "../api/errors.ts";
import { Ids } from "../engine/ids.ts";
import type { CommandHandler, Ending, Message, Notice } from "../generated/wire.ts";
import { within } from "./context.ts";
import type { Feeder, Runtime, Submission } from "./ports.ts";

type Port = Pick<Runtime, "host" | "link" | "events" | "isShared">;

/** The calls and batches that the core knows by id. It passes each command on to the one it is for. */
export class Roster implements CommandHandler {
  readonly calls = new Ids<Submission>();
  readonly batches = new Ids<Feeder>();
  /** Batches that have ended since the last step. A new one may have the id, but not their commands. */
  private ended: Set<number> | undefined = undefined;
  private readonly runtime: Port;

  constructor(runtime: Port) {
    this.runtime = runtime;
  }

  closeBatch(id: number): void {
    this.batches.remove(id);
    if (this.runtime.isShared || this.batches.size > 0) (this.ended ??= new Set()).add(id);
  }

  onStep(): void {
    this.ended = undefined;
  }

  start(id: number): void {
    const call = this.calls.values[id]!;
    within(call.context, call.start, call);
  }

  done(id: number): void {
    const call = this.remove(id);
    const { context } = call;
    call.onDone();
    this.runtime.host.release?.(context!);
  }

  finish(id: number, ending: Ending): void {
    this.calls.values[id]!.onFinish(ending);
  }

  forget(id: number): void {
    const call = this.remove(id);
    this.runtime.host.release?.(call.context!);
    call.onForgotten();
  }

  notify(id: number, notice: Notice): void {
    this.calls.values[id]!.onNotice(notice);
  }

  lookahead(id: number, items: number | undefined): void {
    this.batch(id)?.onLookahead(items);
  }

  scout(id: number, distance: number): void {
    if (this.batches.values[id]) this.batch(id)?.onScout(distance);
    else this.runtime.events().scouted(id, undefined);
  }

  mix(id: number): void {
    this.batch(id)?.onMix();
  }

  lapsed(lease: number): void {
    const isGone = this.runtime.host.lapse!(lease);
    const error = new PacelineError("STALLED", "the request that made this call stopped running");
    for (const call of this.calls) if (isGone(call.context)) call.onLapse(error);
    for (const batch of this.batches) if (isGone(batch.context)) batch.onDropped(error);
  }

  store(message: Message): void {
    this.runtime.link?.onMessage(message);
  }

  private batch(id: number): Feeder | undefined {
    return this.ended?.has(id) ? undefined : this.batches.values[id];
  }

  private remove(id: number): Submission {
    const call = this.calls.values[id]!;
    this.calls.remove(id);
    call.id = -1;
    return call;
  }
}
