import { codeOf, type PacelineError } from "../api/errors.ts";
import type { EventDetail } from "../api/events.ts";
import type { Call, Fetch } from "../api/types.ts";
import { classifyAnswer, readRequest } from "../engine/queries.ts";
import { evidenceOfError } from "../evidence/error.ts";
import { evidenceOfHead } from "../evidence/response.ts";
import { attempt } from "../evidence/text.ts";
import type { Deadline, Ending, Handoff, Notice } from "../generated/wire.ts";
import { callOf } from "../runtime/attempt.ts";
import { timeoutError } from "../runtime/failures.ts";
import { rawOf } from "../runtime/judge.ts";
import { handOverBreak } from "../runtime/lineage.ts";
import type { Ancestor, Runtime, Terms } from "../runtime/ports.ts";
import { PromisedCall } from "../runtime/promised.ts";
import { unwatch, watch } from "../runtime/signals.ts";
import { isRepeatedBySdks } from "./clients.ts";
import { type BodyObserver, Download } from "./download.ts";
import { forward, type Pooled } from "./forward.ts";
import type { Prepared } from "./prepare.ts";
import { mayHaveArrived } from "./redirect.ts";
import { expectRepeat } from "./repeats.ts";
import { markGivenUp } from "./response.ts";
import { retellAnswer, retellError } from "./retell.ts";
import { traced } from "./sending.ts";
import { isStandingStream } from "./standing.ts";
import { OutputMeter, tally } from "./tally.ts";
import { Transcript } from "./transcript.ts";

/** A request keeps its slot after its answer, until the body has ended at the network. */
export class RequestCall extends PromisedCall<Response> implements BodyObserver {
  readonly request: Prepared;
  /** Of an SDK's repeats. */
  private readonly owner: object;
  private download: Download | undefined = undefined;
  /** The same, once it has lost its slot. A signal may yet end it, but must not keep it in memory. */
  private lapsed: WeakRef<Download> | undefined = undefined;
  /** The attempt's signal, while the wrapped `fetch` has yet to answer. */
  sending: AbortSignal | undefined = undefined;
  /** Stands for the global `fetch`, if the request came by way of `install`. */
  replaced: typeof fetch | undefined = undefined;
  /** Of an answer that may state its usage or hold a failure, until its body has ended. */
  private transcript: Transcript | undefined = undefined;
  private meter: OutputMeter | undefined = undefined;
  /** Evidence of how the body of a success has failed, and what its reader gets, if anything. */
  private fault: { error: string; reason?: unknown } | undefined = undefined;
  /** The same evidence, if it came in time for the attempt's verdict. */
  bodyError: string | undefined = undefined;
  /** Set if its URL is under that of a member of the pool. */
  pooled: Pooled | undefined = undefined;
  private sentTo = "";
  /** Set if a member's has replaced the model that its body names. */
  private sentModel: string | undefined = undefined;
  private outcome: Extract<EventDetail, { type: "outcome" }> | undefined = undefined;
  private isPastGlobal = false;
  /** Its last attempt timed out while its answer was held. */
  private hasStalled = false;
  private isDelivered = false;
  /** What its ancestor was told, if it was served. */
  private served: Handoff | undefined = undefined;
  /** What its ancestor is to be told instead, once someone reads the body that has failed. */
  private unserved: Handoff | undefined = undefined;

  constructor(
    runtime: Runtime,
    terms: Terms,
    ancestor: Ancestor | undefined,
    request: Prepared,
    owner: object,
  ) {
    super(runtime, terms, ancestor);
    this.request = request;
    this.owner = owner;
  }

  async invoke({ signal }: Call): Promise<Response> {
    this.sending = signal;
    this.download = this.fault = this.bodyError = undefined;
    this.hasStalled = false;
    let original: Response;
    try {
      const { pooled, request } = this;
      const seat = this.seat ?? (pooled?.isPinned ? pooled.seat : undefined);
      const to = pooled && seat?.url && forward(pooled, request, seat);
      this.sentTo = to?.url ?? request.url;
      this.sentModel = to?.model;
      const fetcher = traced(this, this.runtime.options.fetch ?? this.replaced ?? fetch);
      original = await request.send(fetcher, signal, to);
    } finally {
      this.sending = undefined;
    }
    const { form } = this.request;
    const isRead = original.ok && (this.terms.request!.hasBody || form !== "data");
    const transcript = (this.transcript = isRead ? new Transcript(form, original) : undefined);
    this.meter = isRead ? OutputMeter.of(this, form, original) : undefined;
    const download = (this.download = new Download(original, this, this.request.signal));
    // With no stream to read, there is nothing to judge.
    if (download.hasEnded) this.transcript &&= new Transcript("data", original);
    else if (transcript?.opened && !signal.aborted) await this.hold(transcript, download);
    return download.response;
  }

  /**
   * Whether a request made inside this one is this one, come back because the limiter's `fetch` has
   * been made the global. A wrapper may have changed both its URL and its signal, but a request
   * inside a request inside a request is nothing else.
   */
  isSending(url: string, signal: AbortSignal | undefined): boolean {
    const outer = this.terms.parent && callOf(this.terms.parent);
    const isInsideAnother = outer instanceof RequestCall && outer.sending !== undefined;
    return !!this.sending && (signal === this.sending || url === this.sentTo || isInsideAnother);
  }

  async sendPastGlobal(args: Parameters<Fetch>): Promise<Response> {
    if (this.isPastGlobal) {
      throw new TypeError(
        "limiter.fetch is calling itself; give the limiter the original fetch as its fetch option",
      );
    }
    this.isPastGlobal = true;
    try {
      return await Reflect.apply(this.runtime.lanes.earlierFetch, globalThis, args);
    } finally {
      this.isPastGlobal = false;
    }
  }

  override wasRedirected(errors: readonly object[]): boolean {
    return mayHaveArrived(errors, this.sentTo);
  }

  override onAbort(signal: AbortSignal): void {
    super.onAbort(signal);
    const download = this.download ?? this.lapsed?.deref();
    if (this.request.ownSignals.includes(signal)) download?.fail(signal.reason);
    else download?.cut(signal.reason);
  }

  /** The outcome of an answer that may yet fail waits for the end of its body. */
  override emit(detail: EventDetail): void {
    const mayFail = this.kind === "ok" && (this.transcript?.isUndecided || this.fault);
    if (detail.type === "outcome" && mayFail) this.outcome = detail;
    else super.emit(detail);
  }

  /** With memory short, a buffer can be full before its caller has seen it, so that warning waits. */
  override onNotice(notice: Notice): void {
    if (notice.type !== "unreadBody") super.onNotice(notice);
  }

  onOpen(): void {
    if (this.unserved) handOverBreak(this, this.fault!.reason, this.unserved);
    else if (this.isDelivered && this.download) this.events()?.bodyOpened(this.id);
  }

  onChunk(chunk: Uint8Array): void {
    this.transcript?.add(chunk);
    this.meter?.add(chunk);
  }

  onProgress(): void {
    if (this.isDelivered || this.transcript?.isHolding) this.events()?.bodyProgress(this.id);
  }

  onFull(): void {
    this.transcript?.release();
    if (this.isDelivered) this.events()?.bodyFull(this.id, !!this.download?.isUnread);
  }

  onLastByte(): Error | undefined {
    return this.transcript?.close();
  }

  onBreak(reason: unknown): void {
    // The code makes a failure of it whatever the reason is.
    this.fault = { error: `code: BROKEN_ANSWER\n${evidenceOfError(reason).error}`, reason };
  }

  onEnd(): void {
    const download = this.download ?? this.lapsed?.deref();
    if (this.transcript && download) this.closeTranscript(this.transcript, download);
    if (!this.isDelivered) return;
    if (this.served && this.fault && !this.bodyError && download) this.takeBack(download);
    const { outcome, unserved, fault } = this;
    if (outcome)
      super.emit({ ...outcome, kind: unserved?.kind ?? "ok", code: codeOf(fault?.reason) });
    this.outcome = undefined;
    unwatch(this.terms.signals, this);
    this.download = undefined;
    this.release();
  }

  protected override onRetry(): void {
    this.download?.fail(new Error("the answer was passed over for a retry"));
  }

  protected override onExpire(deadline: Deadline): void {
    if (!this.isDelivered) {
      const isHeld = (this.hasStalled = !!this.transcript?.isHolding);
      super.onExpire(isHeld && deadline === "timeout" ? "idleTimeout" : deadline);
      return isHeld ? this.download?.fail(this.result) : undefined;
    }
    if (deadline !== "idleTimeout" || !this.download?.isFull) {
      return this.download?.break(timeoutError(this.terms, deadline));
    }
    if (!this.download.isClaimed) super.onNotice({ type: "unreadBody" });
    // A full buffer is the reader's delay, not the provider's, and only costs it the slot.
    this.release();
    // Workers lack it before the compatibility date 2025-05-05.
    if (!globalThis.WeakRef) return;
    this.lapsed = new WeakRef(this.download);
    this.download = undefined;
  }

  protected override onLate(): void {
    this.download?.fail(this.result);
  }

  protected override onGivenUp(handoff: Handoff): void {
    const { download, owner, request, runtime } = this;
    if (this.rejected) {
      if (this.attempts > 0) expectRepeat(owner, request, this.result, runtime.clock);
      this.result = retellError(request, this.result);
    } else if (download) {
      const { response } = download;
      const isMarked =
        handoff.kind !== "permanent" || response.ok || isRepeatedBySdks(response.status);
      this.result = retellAnswer(request, isMarked ? markGivenUp(response, handoff) : response);
    }
  }

  protected override deliver(ending?: Ending): void {
    const { download, result } = this;
    if (this.kind === "ok") this.served = ending?.handoff;
    super.deliver();
    if (this.rejected) {
      if (this.hasStalled) handOverBreak(this, result);
      download?.fail(result);
      return this.endDraining();
    }
    this.isDelivered = true;
    if (!download || download.hasEnded) return this.onEnd();
    watch(this.terms.signals, this);
    if (isStandingStream(this.request, download.response)) {
      this.events()?.bodyStanding(this.id, this.terms.idleTimeout !== undefined);
    }
    if (download.isFull) this.onFull();
  }

  protected override onUndeliverable(error: PacelineError): void {
    super.onUndeliverable(error);
    this.download?.fail(error);
  }

  /** Another member's URL may name another deployment. */
  private servingModel(): string {
    const content = { url: this.sentTo, credential: "", text: "{}", fileBytes: 0, fileType: "" };
    return (
      (this.pooled && readRequest(content).model) || this.sentModel || this.terms.request!.model
    );
  }

  /** Waits until the answer shows output or has failed. */
  private async hold(transcript: Transcript, download: Download): Promise<void> {
    this.onProgress();
    await transcript.opened;
    // Its usage has to come before its verdict, or the budget would presume the worst.
    if (transcript.error && this.transcript) this.closeTranscript(transcript, download);
    this.bodyError = this.fault?.error;
  }

  private closeTranscript(transcript: Transcript, { response, failure }: Download): void {
    this.transcript = undefined;
    transcript.close();
    const { error } = transcript;
    // An error event says more than the break that may follow it.
    if (error) this.fault = { ...this.fault, error };
    const isDeclined = error && !transcript.hasShownOutput;
    const ending = isDeclined ? "declined" : failure || error ? "cut" : "whole";
    // A fault in the core costs only the count, and not an answer that has arrived.
    const body = { response, ends: transcript.ends.text(), ending, meter: this.meter } as const;
    this.meter = undefined;
    attempt(() => tally(this, this.servingModel(), body));
  }

  /** The body has failed after its answer was handed over as a success. */
  private takeBack({ response, isClaimed }: Download): void {
    const { error, reason } = this.fault!;
    const raw = rawOf({ ...evidenceOfHead(response), error });
    this.events()?.bodyFailed(this.id, raw);
    const kind = attempt(() => classifyAnswer(raw).kind) ?? "transient";
    this.unserved = { ...this.served!, kind, status: response.status };
    if (isClaimed) handOverBreak(this, reason, this.unserved);
  }
}
