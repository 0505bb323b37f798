// `call.step`: a subtask whose value outlives the attempt that asked for it.

import { CALL_RULES, check, checkOptions, FUNCTION, STRING } from "../api/options.ts";
import { quoted } from "../api/redact.ts";
import type { Call, CallOptions, Task } from "../api/types.ts";
import { callOf } from "./attempt.ts";
import { callAbove, currentAncestor } from "./lineage.ts";
import type { Ancestor, StepKeeper, Submission, Terms } from "./ports.ts";
import { TaskCall } from "./run.ts";
import { override, taskTerms } from "./terms.ts";

interface Steps {
  /** Of those that are done or still running, from whatever attempt. */
  readonly values: Map<string, Promise<unknown>>;
  /** The attempt that last asked for each. */
  readonly askedBy: Map<string, number>;
  readonly keeper: StepKeeper | undefined;
  isAnyDone: boolean;
}

const stepsOf = new WeakMap<Submission, Steps>();

export async function step<Result>(
  attempt: Call,
  name: string,
  task: Task<Result>,
  options: CallOptions | undefined,
): Promise<Result> {
  check("a step's name", name, STRING);
  check(`the task of step ${quoted(name)}`, task, FUNCTION);
  checkOptions(options, CALL_RULES);
  const owner = callOf(attempt);
  if (!owner.isRunning(attempt)) {
    throw new TypeError(`step ${quoted(name)} was started after its attempt had ended`);
  }
  const steps = stepsOf.get(owner) ?? begin(owner);
  if (steps.askedBy.get(name) === attempt.attempt) {
    throw new TypeError(
      `step ${quoted(name)} was used twice in one attempt; give each its own name`,
    );
  }
  steps.askedBy.set(name, attempt.attempt);
  if (!steps.values.has(name)) {
    const ancestor = currentAncestor(attempt);
    const terms = override(taskTerms(owner.runtime, ancestor, attempt), options);
    const call = new StepCall(owner, terms, ancestor, task, name, steps);
    steps.values.set(name, call.restoreOrRun());
  }
  return steps.values.get(name) as Promise<Result>;
}

export function hasDoneStep(call: Submission): boolean {
  return !!stepsOf.get(call)?.isAnyDone;
}

/** Whether the code that is running now is that of one of `owner`'s steps. */
export function isInStepOf(owner: Submission): boolean {
  const isItsStep = (call: Submission) => call instanceof StepCall && call.owner === owner;
  return stepsOf.has(owner) && !!callAbove(currentAncestor(), isItsStep);
}

function begin(owner: Submission): Steps {
  const keeper = owner.stepKeeper?.();
  const steps = { values: new Map(), askedBy: new Map(), keeper, isAnyDone: false };
  stepsOf.set(owner, steps);
  return steps;
}

class StepCall<Result> extends TaskCall<Result> {
  readonly owner: Submission;
  private readonly name: string;
  private readonly steps: Steps;
  private readonly keeper: StepKeeper | undefined;

  constructor(
    owner: Submission,
    terms: Terms,
    ancestor: Ancestor | undefined,
    task: Task<Result>,
    name: string,
    steps: Steps,
  ) {
    super(owner.runtime, terms, ancestor, task);
    this.owner = owner;
    this.name = name;
    this.steps = steps;
    this.keeper = steps.keeper?.within(name);
    // Like an item, it keeps its slot until it is recorded.
    terms.drains = !!this.keeper;
  }

  stepKeeper(): StepKeeper | undefined {
    return this.keeper;
  }

  async restoreOrRun(): Promise<unknown> {
    const { keeper, steps } = this;
    let isDone = false;
    keeper?.hold();
    try {
      const stored = keeper && (await keeper.read());
      const value = stored ? stored.value : await this.submit();
      if (this.kind !== "ok") return value;
      isDone = steps.isAnyDone = true;
      if (keeper && !stored) await keeper.write(value);
      return value;
    } finally {
      if (!isDone) steps.values.delete(this.name);
      if (keeper) this.endDraining();
      keeper?.release();
    }
  }

  /** With the stamp, or a provider would answer a changed item with the result of the old one. */
  protected override names(): string[] {
    return [this.owner.idempotencyKey(), this.keeper?.stamp ?? "", this.name];
  }
}
