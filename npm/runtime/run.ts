import { CALL_RULES, check, checkOptions, FUNCTION } from "../api/options.ts";
import type { Call, CallOptions, Task } from "../api/types.ts";
import { currentAncestor } from "./lineage.ts";
import type { Ancestor, Runtime, Terms } from "./ports.ts";
import { PromisedCall } from "./promised.ts";
import { override, taskTerms } from "./terms.ts";

/** Submits one task. `through` is the attempt whose `run` was used. */
export function run<Result>(
  runtime: Runtime,
  task: Task<Result>,
  options: CallOptions | undefined,
  through?: Call,
): Promise<Result> {
  let ancestor: Ancestor | undefined;
  let terms: Terms;
  try {
    check("task", task, FUNCTION);
    checkOptions(options, CALL_RULES);
    ancestor = currentAncestor(through);
    terms = taskTerms(runtime, ancestor, through);
    if (options) terms = override(terms, options);
  } catch (error) {
    return Promise.reject(error);
  }
  return new TaskCall(runtime, terms, ancestor, task).submit();
}

export class TaskCall<Result> extends PromisedCall<Result> {
  private readonly task: Task<Result>;

  constructor(runtime: Runtime, terms: Terms, ancestor: Ancestor | undefined, task: Task<Result>) {
    super(runtime, terms, ancestor);
    this.task = task;
  }

  invoke(attempt: Call): unknown {
    const { task } = this;
    return task(attempt);
  }
}
