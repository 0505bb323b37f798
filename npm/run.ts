import type { Attempt } from "./driver/attempt.ts";
import type { Driver } from "./driver/driver.ts";
import { PromisedCall } from "./driver/promised.ts";
import { type Terms, termsFor } from "./driver/terms.ts";
import { CALL_RULES, check, checkOptions, FUNCTION } from "./options.ts";
import type { CallOptions, Task } from "./types.ts";

/** Submits one task. `through` is the attempt whose `run` was used. */
export function run<Result>(
  driver: Driver,
  task: Task<Result>,
  options: CallOptions | undefined,
  through?: Attempt,
): Promise<Result> {
  try {
    check("task", task, FUNCTION);
    checkOptions(options, CALL_RULES);
    return new TaskCall(driver, termsFor(driver, options, through), task).submit();
  } catch (error) {
    return Promise.reject(error);
  }
}

class TaskCall<Result> extends PromisedCall<Result> {
  private readonly task: Task<Result>;

  constructor(driver: Driver, terms: Terms, task: Task<Result>) {
    super(driver, terms);
    this.task = task;
  }

  invoke(attempt: Attempt): unknown {
    const { task } = this;
    return task(attempt);
  }
}
