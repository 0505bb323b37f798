import { PacelineError } from "../api/errors.ts";
import { readAnswer } from "../engine/queries.ts";
import { attempt } from "../evidence/text.ts";
import type { Form, Showing } from "../generated/wire.ts";
import { BodyEnds, decode } from "./body-ends.ts";

/** Output nearly always shows within this, so no more of a large chunk is decoded at first. */
const FIRST_LOOK = 4096;
/** The same for a stream of events, at either end. */
const FEW_EVENTS = 512;
/** A stream may open by echoing the request's tools. Past this, an answer is handed over unjudged. */
const MOST_UNSETTLED = 512 * 1024;
/** Bounds the work for a body that trickles in, as an unfinished event is shown again each time. */
const MOST_SHOWN = 16 * MOST_UNSETTLED;

const NOTHING: Showing = { type: "nothing" };
const WHOLE: Showing = { type: "whole" };

/** What is kept of a successful answer's body as it goes by, and what the core makes of it. */
export class Transcript {
  readonly ends: BodyEnds;
  /** Resolves once it shows output or a failure, or can be held no longer. */
  readonly opened: Promise<void> | undefined = undefined;
  hasShownOutput = false;
  private onOpened: (() => void) | undefined = undefined;
  private readonly form: Form;
  private readonly contentType: string = "";
  private showing = WHOLE;
  private unsettled = "";
  private shown = 0;

  constructor(form: Form, { status, headers }: Response) {
    this.form = form;
    if (form !== "data" && status === 200) {
      this.contentType = headers.get("content-type") ?? "";
      // The core need not be asked whether it can read the usual types.
      const isUsual =
        this.contentType === "application/json" ||
        (form === "model" && this.contentType.startsWith("text/event-stream"));
      this.showing = isUsual ? NOTHING : this.show("", false);
    }
    if (this.isUndecided) this.opened = new Promise((resolve) => (this.onOpened = resolve));
    this.ends = new BodyEnds(/event-stream|ndjson/i.test(this.contentType));
  }

  get isHolding(): boolean {
    return this.onOpened !== undefined;
  }

  /** The end of the body may yet show a failure. */
  get isUndecided(): boolean {
    return ["nothing", "fragment", "output"].includes(this.showing.type);
  }

  /** Evidence of the error that the body has, if any. */
  get error(): string | undefined {
    return this.showing.type === "failure" ? this.showing.error : undefined;
  }

  add(chunk: Uint8Array): void {
    this.ends.add(chunk);
    const least = this.ends.hasEvents ? FEW_EVENTS : FIRST_LOOK;
    for (let at = 0; at < chunk.length && this.isHolding; ) {
      const piece = chunk.subarray(at, (at += Math.max(least, this.unsettled.length)));
      // A character that is split between two pieces is garbled, which changes no verdict.
      const text = this.unsettled + decode(piece);
      const { type } = this.show(text, false);
      this.hasShownOutput = type === "output";
      this.unsettled = type === "fragment" ? text : "";
      this.shown += this.unsettled.length;
      const isTooLong = this.unsettled.length > MOST_UNSETTLED || this.shown > MOST_SHOWN;
      if (isTooLong || (type !== "nothing" && type !== "fragment")) this.release();
    }
  }

  release(): void {
    this.onOpened?.();
    this.onOpened = undefined;
    this.unsettled = "";
  }

  /** No more will arrive. Gives an error if a model had yet to finish. */
  close(): PacelineError | undefined {
    this.release();
    if (!this.isUndecided) return;
    const text = this.ends.text();
    // The last few events nearly always settle it, and showing the rest would cost several times more.
    const last = this.ends.hasEvents ? text.lastIndexOf("\n\n", text.length - 2 * FEW_EVENTS) : -1;
    if (last > 0 && this.show(text.slice(last), true).type !== "cutShort") return;
    if (this.show(text, true).type !== "cutShort") return;
    return new PacelineError("BROKEN_ANSWER", "the answer ended before the model had finished");
  }

  private show(text: string, hasEnded: boolean): Showing {
    const { form, contentType } = this;
    // A fault in the core costs only the verdict, and not an answer that has arrived.
    return (this.showing =
      attempt(() => readAnswer({ form, contentType, text, hasEnded })) ?? WHOLE);
  }
}
