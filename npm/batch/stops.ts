import type { PacelineError } from "../api/errors.ts";
import { type Stop, skippedError } from "./sink.ts";

/** A stop, with the one error that all its skipped items share. */
export interface Skipping extends Stop {
  skipped: PacelineError;
}

export function skipping(stop: Stop): Skipping {
  // Nothing is wrong with an item that was only stopped, and it is worth running again.
  const kind = stop.kind === "permanent" ? "transient" : stop.kind;
  return { ...stop, kind, skipped: skippedError(stop) };
}

/** Which of a batch's items are no longer to start: all of them, or those that name some scope. */
export class Stops {
  all: Skipping | undefined = undefined;
  /** The last stop that an item ended with, which the core may find to hold for the rest. */
  suspected: Stop | undefined = undefined;
  private byScope: Map<string | undefined, Skipping> | undefined = undefined;

  of(scope: string | undefined): Skipping | undefined {
    return this.byScope?.get(scope) ?? this.all;
  }

  /** The first reason stands. */
  stopAll(stop: Stop): Skipping {
    return (this.all ??= skipping(stop));
  }

  stopScope(scope: string | undefined, stop: Stop): void {
    if (!this.of(scope)) (this.byScope ??= new Map()).set(scope, skipping(stop));
  }
}
