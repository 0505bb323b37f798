import { AMOUNT, badValue } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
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
    if (cost) {
      // A cost does not say how it divides, and a request may allow itself more.
      const { input = 0, maxOutput } = request?.estimate ?? {};
      const own = maxOutput === undefined ? 0 : of(input, maxOutput);
      return { input: 0, output: Math.max(of(0, cost), of(cost, 0), own) };
    }
    if (!request) return UNKNOWN;
    if (!asksModel(request)) return request.hasBody ? UNKNOWN : undefined;
    const { mostInput, maxOutput } = request.estimate;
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

export function asksModel({ model, estimate }: ports.RequestFacts): boolean {
  return estimate.prompt !== "absent" && (!!model || estimate.maxOutput !== undefined);
}

/** Once for each limiter. */
export function warnOfUsage(call: ports.Submission, message: string): void {
  const { till, options } = call.runtime;
  if (!options.budget || till.hasWarnedOfUsage) return;
  till.hasWarnedOfUsage = true;
  call.emit({ type: "warning", code: "NO_USAGE", message });
}

/** Tasks whose clients go round the limiter would leave a budget with nothing to count. */
export function warnIfUncounted(call: ports.Submission): void {
  const { terms, runtime } = call;
  if (terms.request || terms.cost || terms.parent || runtime.till.taken > 0) return;
  warnOfUsage(call, "the budget has seen no usage; use limiter.fetch, a cost or reportUsage");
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
  if (isAmount(amount)) return amount as number;
  throw badValue(`for the model ${quoted(model)}, what budget.price returns`, allowed, amount);
}
