// Puts the user's `price` on calls, for the core to reserve and charge.

import { AMOUNT, badValue } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import { type Budget, NO_USAGE, type Usage } from "../api/usage.ts";
import { assumedOutput } from "../engine/queries.ts";
import type { Balance, Charge, EventWriter, Quote, UsageReading } from "../generated/wire.ts";
import type * as ports from "./ports.ts";

/** Names budgets and calls, in all limiters alike. */
let lastNumber = 0;
export const nextNumber = (): number => (lastNumber = (lastNumber + 1) >>> 0);

/** The `budget` of one limiter or one batch. */
export class Till implements ports.Till {
  number = 0;
  budget: Budget | undefined = undefined;
  spent = 0;
  dearest = 0;
  error: TypeError | undefined = undefined;
  hasWarnedOfUsage = false;
  private readonly onChange: ((balance: Balance) => void) | undefined;

  /** A batch's has `onChange`. */
  constructor(onChange?: (balance: Balance) => void) {
    this.onChange = onChange;
  }

  get isOfBatch(): boolean {
    return this.onChange !== undefined;
  }

  /** Tells the core of it. One that is taken away keeps what it has spent. */
  set(events: EventWriter, budget: Budget | undefined): void {
    this.budget = budget;
    if (!budget && !this.spent && !this.number) return;
    const [number, limit] = [(this.number ||= nextNumber()), budget?.limit ?? Infinity];
    const { spent, dearest, isOfBatch } = this;
    events.budget({ number, limit, spent, dearest: isOfBatch ? dearest : 0, isOwn: !isOfBatch });
  }

  onBalance(balance: Balance): void {
    this.spent = Math.max(this.spent, balance.spent);
    this.dearest = Math.max(this.dearest, balance.dearest);
    this.onChange?.(balance);
  }

  quote(call: ports.Submission): Pick<Quote, "isPriced" | "input" | "output"> {
    const [{ request, cost }, models] = [call.terms, modelsOf(call)];
    const of = (tokens: Partial<Usage>) =>
      Math.max(...models.map((model) => this.priceOf({ ...NO_USAGE, ...tokens }, model)));
    const { presumedInput: input = 0, mostInput = 0, maxOutput } = request?.estimate ?? {};
    if (cost) {
      // A cost does not say how it divides, and a request may allow itself more.
      const own = maxOutput === undefined ? 0 : of({ inputTokens: input, outputTokens: maxOutput });
      const output = Math.max(of({ outputTokens: cost }), of({ inputTokens: cost }), own);
      return { isPriced: true, input: 0, output };
    }
    if (!request || !asksModel(request)) return UNPRICED;
    const outputTokens = maxOutput ?? assumedOutput();
    const [output, most] = [of({ outputTokens }), { inputTokens: mostInput, outputTokens }];
    const whole = Math.max(of(most), of({ ...most, cacheWriteTokens: mostInput }));
    return { isPriced: true, input: Math.max(0, whole - output), output };
  }

  charge({ stated, guess, isComplete, ...rest }: UsageReading, model: string): Charge {
    const facts = { budget: this.number, usage: isComplete ? stated : undefined, ...rest };
    try {
      const price = stated ? this.priceOf(stated, model) : 0;
      return { ...facts, price, guess: isComplete ? price : this.priceOf(guess, model) };
    } catch (error) {
      this.error = error as TypeError;
      return { ...facts, price: Number.NaN, guess: 0 };
    }
  }

  private priceOf(usage: Usage, model: string): number {
    const price = this.budget?.price;
    if (!price) return usage.inputTokens + usage.outputTokens;
    let amount: unknown;
    try {
      amount = price({ model, ...usage });
    } catch (cause) {
      throw new TypeError("budget.price threw, so the call cannot be counted", { cause });
    }
    const [allowed, isAmount] = AMOUNT;
    if (isAmount(amount)) return amount as number;
    throw badValue(`for the model ${quoted(model)}, what budget.price returns`, allowed, amount);
  }
}

export const UNPRICED = { isPriced: false, input: 0, output: 0 };

export function asksModel({ model, estimate }: ports.RequestFacts): boolean {
  return estimate.prompt !== "absent" && (!!model || estimate.maxOutput !== undefined);
}

/** Those that the call may be served by, as a member of a pool may swap in its own. */
function modelsOf({ terms: { request }, runtime }: ports.Submission): string[] {
  const own = request?.model ?? "";
  if (!request?.isPooled) return [own];
  const swapped = runtime.pool!.seats.map(({ body }) => body?.model);
  return [...new Set(swapped.map((model) => (typeof model === "string" ? model : own)))];
}
