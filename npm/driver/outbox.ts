import { binding } from "../binding.ts";
import type { Evidence } from "../evidence.ts";
import { DEFAULT_LIMITS } from "../options.ts";
import type { Limits } from "../types.ts";
import type { Terms } from "./terms.ts";
import { Ask, HEAD, Tell } from "./wire.ts";

/** Events that wait for the next crossing into the core. */
export class Outbox {
  private words: number[] = [];
  private length = 0;
  private texts: string[] | undefined = undefined;

  get isEmpty(): boolean {
    return this.length === 0;
  }

  put(event: number, id: number): void {
    this.words[this.length++] = event;
    this.words[this.length++] = id;
  }

  append(words: readonly number[]): void {
    for (const word of words) this.words[this.length++] = word;
  }

  limits(limits: Limits): void {
    this.put(Tell.configure, 0);
    this.append([
      limits.concurrency,
      limits.requestsPerSecond ?? NaN,
      limits.requestsPerMinute ?? NaN,
      limits.tokensPerMinute ?? NaN,
      limits.maxWait ?? DEFAULT_LIMITS.maxWait,
      limits.maxQueue ?? DEFAULT_LIMITS.maxQueue,
    ]);
  }

  order(terms: Terms): void {
    const { request, idempotent } = terms;
    this.put(Tell.order, 0);
    this.append([
      this.text(terms.scope, terms.tenant, request?.method),
      request?.hasKey ? 1 : 0,
      request?.isOneShot ? 1 : 0,
      request?.bytes ?? 0,
      request?.maxOutput ?? 0,
      terms.cost ?? NaN,
      terms.priority,
      terms.batch,
      terms.parent?.runningId ?? NaN,
      terms.timeout,
      terms.totalTimeout,
      terms.idleTimeout ?? terms.timeout,
      terms.maxAttempts,
      idempotent === undefined ? NaN : Number(idempotent),
      terms.lingers ? 1 : 0,
    ]);
  }

  evidence({ status, headers, body, error }: Evidence, wallClock: number): void {
    this.append([status, wallClock, this.text(headers, body, error)]);
  }

  /** Moves the events into the shared buffer at `offset`, and says how many words are there. */
  unload(offset: number): number {
    const core = binding();
    if (this.texts) for (const text of this.texts) core.pushText(text);
    const { words, length } = this;
    let shared = core.words();
    let at = offset;
    for (let next = 0; next < length; next++) {
      if (at === shared.length) {
        shared[0] = Ask.prepend;
        shared[3] = at - HEAD;
        core.exchange();
        shared = core.words();
        at = HEAD;
      }
      shared[at++] = words[next]!;
    }
    if (length > shared.length) this.words = [];
    this.length = 0;
    this.texts = undefined;
    return at - offset;
  }

  /** Sends the texts that are not empty, and gives the word that says which. */
  private text(first?: string, second?: string, third?: string): number {
    if (first) (this.texts ??= []).push(first);
    if (second) (this.texts ??= []).push(second);
    if (third) (this.texts ??= []).push(third);
    return (first ? 1 : 0) | (second ? 2 : 0) | (third ? 4 : 0);
  }
}
