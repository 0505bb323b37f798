// Which budgets cover a call: its limiter's, and that of each batch that it is inside.

import type { Balance, Quote } from "../generated/wire.ts";
import { callAbove } from "./lineage.ts";
import type { Submission, Till } from "./ports.ts";
import { nextNumber, UNPRICED } from "./till.ts";

/** Until a batch has had a budget, no call need look for one. */
export let hasBatchBudgets = false;

export function noteBatchBudget(): void {
  hasBatchBudgets = true;
}

/** Gives what the core is to be told of a call that is submitted. Throws if `price` fails. */
export function openAccount(call: Submission): Quote[] {
  const { runtime, terms } = call;
  const outer = callAbove(call.ancestor, () => true);
  if (!runtime.options.budget && !terms.till && !outer?.account) return [];
  // A limiter tells the core of its own budget as it opens.
  runtime.events();
  // One limiter's `fetch` may wrap another's, and it is still one request.
  const inherited = outer?.terms.request ? [] : [outer?.account?.tills ?? [], terms.till ?? []];
  const tills = new Set(inherited.flat().filter((till) => till.isOfBatch));
  if (runtime.options.budget) tills.add(runtime.till);
  return [...tills].flatMap((till) => join(call, till, () => till.quote(call)));
}

/** For a call that was submitted before its limiter had a budget. */
export function joinLate(call: Submission): Quote[] {
  const { till } = call.runtime;
  if (call.account?.tills.includes(till)) return [];
  return join(call, till, () => {
    try {
      return till.quote(call);
    } catch {
      // It is too late to refuse the call. The same failure on its usage ends all spending.
      return UNPRICED;
    }
  });
}

export function onBalance({ account }: Submission, balance: Balance): void {
  account?.tills.find((till) => till.number === balance.budget)?.onBalance(balance);
}

/** Once for each budget. */
export function warnOfUsage(call: Submission, message: string, applies = (_: Till) => true): void {
  const tills = call.account?.tills.filter((till) => !till.hasWarnedOfUsage && applies(till));
  if (!tills?.length) return;
  for (const till of tills) till.hasWarnedOfUsage = true;
  call.emit({ type: "warning", code: "NO_USAGE", message });
}

/** Tasks whose clients go round the limiter would leave a budget with nothing to count. */
export function warnIfUncounted(call: Submission): void {
  const { request, cost, parent } = call.terms;
  if (!call.account || request || cost || parent) return;
  const message = "the budget has seen no usage; use limiter.fetch, a cost or reportUsage";
  warnOfUsage(call, message, (till) => till.spent === 0);
}

function join(call: Submission, till: Till, quote: () => ReturnType<Till["quote"]>): Quote[] {
  const { serial, tills } = (call.account ??= { serial: nextNumber(), tills: [] });
  tills.push(till);
  const { request, cost } = call.terms;
  // With no body it asks nothing, so it is free.
  if (request && !request.hasBody && !cost) return [];
  const parent = callAbove(call.ancestor, (it) => !!it.account?.tills.includes(till));
  return [{ budget: till.number, serial, parent: parent?.account?.serial, ...quote() }];
}
