import { codeOf } from "../api/errors.ts";
import type { FailureGroup } from "../api/progress.ts";
import { reasonOf } from "../api/reason.ts";
import type { Ended } from "./sink.ts";

const MOST_GROUPS = 16;

/** A batch's failures, grouped by kind, status and error code. Each is worded as its first was. */
export class Failures {
  private readonly groups = new Map<string, FailureGroup>();

  add(ended: Ended<unknown>): void {
    const { kind, rejected, result, isSkipped = false } = ended;
    const status = ended.records().at(-1)?.status;
    const id = `${kind} ${status} ${codeOf(result)} ${isSkipped}`;
    const group = this.groups.get(id);
    if (group) group.count++;
    else if (this.groups.size < MOST_GROUPS) {
      // The error of a skipped item only says so; its cause says why.
      const error = isSkipped ? (result as Error).cause : rejected ? result : undefined;
      this.groups.set(id, { count: 1, isSkipped, reason: reasonOf(status, error) });
    }
  }

  /** Those that ran come first, and then the commonest. */
  list(): FailureGroup[] {
    return [...this.groups.values()].sort(
      (a, b) => +a.isSkipped - +b.isSkipped || b.count - a.count,
    );
  }
}
