import { AMOUNT, badValue } from "../api/options.ts";
import type { Budget, Usage } from "../api/usage.ts";
import { assumedOutput } from "../engine/queries.ts";
import type { Quote } from "../generated/wire.ts";
import type * as ports from "./ports.ts";

const UNKNOWN: Quote = { input: 0, output: 0 };

/** Puts the user's `price` on one limiter's calls, for the core to reserve and settle. */
export class Till implements ports.Till {
  error: TypeError | undefined = undefined;
  /** Every price so far, for a core that has to start afresh. */
  taken = 0;
  hasWarnedOfUsage = false;

  /** The worst case of a call, unless it is outside the budget. Throws if `price` fails. */
  quote(budget: Budget | undefined, { request, cost }: ports.Terms): Quote | undefined {
    if (!budget) return undefined;
    const model = request?.model ?? "";
    const of = (inputTokens: number, outputTokens: number) =>
      priceOf(budget, { inputTokens, cachedTokens: 0, outputTokens }, model);
    // Of the two, output is the dearer.
    if (cost) return { input: 0, output: of(0, cost) };
    if (!request) return UNKNOWN;
    const { mostInput, maxOutput } = request.estimate;
    if (!model && maxOutput === undefined) return request.hasBody ? UNKNOWN : undefined;
    const output = maxOutput ?? assumedOutput();
    const ofOutput = of(0, output);
    return { input: Math.max(0, of(mostInput, output) - ofOutput), output: ofOutput };
  }

  ring(budget: Budget | undefined, usage: Usage, model: string): number | undefined {
    try {
      const price = budget && priceOf(budget, usage, model);
      this.taken += price ?? 0;
      return price;
    } catch (error) {
      this.error = error as TypeError;
      return Number.NaN;
    }
  }
}

function priceOf({ price }: Budget, usage: Usage, model: string): number {
  if (!price) return usage.inputTokens + usage.outputTokens;
  let amount: unknown;
  try {
    amount = price({ model, ...usage });
  } catch (cause) {
    throw new TypeError("budget.price threw, so the call cannot be counted", { cause });
  }
  const [allowed, isAmount] = AMOUNT;
  if (!isAmount(amount)) throw badValue("what budget.price returns", allowed, amount);
  return amount as number;
}
