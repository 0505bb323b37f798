// `limiter.fetch`: the request lane.

import { CALL_RULES, checkOptions, checkReturned } from "../api/options.ts";
import type { Call, Fetch } from "../api/types.ts";
import { Attempt, callAt, callOf, ownerOf } from "../runtime/attempt.ts";
import { submitWhen } from "../runtime/closing.ts";
import { currentAncestor } from "../runtime/lineage.ts";
import type { RequestFacts, Runtime, Setting } from "../runtime/ports.ts";
import { untilAborted } from "../runtime/signals.ts";
import { override, requestTerms } from "../runtime/terms.ts";
import { isSigned, mustStay, underPool } from "./forward.ts";
import { prepare, signalOf, urlOf } from "./prepare.ts";
import { refuseRepeat } from "./repeats.ts";
import { RequestCall } from "./request.ts";

/**
 * `fetch` under the limiter. `through` is the attempt whose `fetch` was used, and `replaced` the
 * global that `install` has taken the place of.
 */
export function limitedFetch(
  runtime: Runtime,
  args: Parameters<Fetch>,
  through?: Call,
  replaced?: typeof fetch,
): Promise<Response> {
  try {
    const [input, init] = args;
    const signal = signalOf(input, init);
    const ancestor = currentAncestor(through ?? ownerOf(signal));
    let terms = requestTerms(runtime, ancestor, through);
    const outer = terms.parent && callOf(terms.parent);
    if (outer instanceof RequestCall && outer.isSending(urlOf(input), signal)) {
      // The request may have passed through other limiters, and the last of them is the one to go on.
      const innermost = callAt(ancestor);
      return (innermost instanceof RequestCall ? innermost : outer).sendPastGlobal(args);
    }

    const request = prepare(input, init);
    const owner = ancestor instanceof Attempt ? ancestor : runtime;
    refuseRepeat(owner, request, runtime.clock);
    const chosen = runtime.options.perRequest?.(request.summary());
    checkReturned("perRequest", chosen, CALL_RULES);
    checkOptions(init?.paceline, CALL_RULES);
    for (const options of [chosen, init?.paceline]) if (options) terms = override(terms, options);
    const submit = (facts: RequestFacts, begun?: Setting) => {
      const pooled = runtime.pool && underPool(runtime.pool, request.url);
      const isAsItIs = !!pooled && isSigned(pooled, request);
      if (pooled)
        pooled.isPinned = isAsItIs || mustStay(runtime.pool!, pooled, request, facts.model);
      const scope = pooled?.isPinned ? pooled.seat.name : terms.scope;
      const isPooled = !!pooled && !pooled.isPinned && !runtime.pool!.named(scope)?.url;
      const own = override(terms, { signal, scope: scope ?? request.origin });
      own.drains = true;
      if (begun) own.ambient = [...(own.ambient ?? []), begun];
      // Neither a scope that the user has named nor a member's is divided.
      own.request =
        scope !== undefined || isPooled ? { ...facts, labels: undefined, isPooled } : facts;
      const call = new RequestCall(runtime, own, ancestor, request, owner);
      call.pooled = isAsItIs ? undefined : pooled;
      call.replaced = replaced;
      return call.submit();
    };
    const facts = request.facts();
    return facts instanceof Promise
      ? submitWhen(runtime, untilAborted(facts, override(terms, { signal }).signals), submit)
      : submit(facts);
  } catch (error) {
    return Promise.reject(error);
  }
}
