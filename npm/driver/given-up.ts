// Remembers the failures that a layer gave up on, so that the layers around it neither count them
// again nor retry them. The error or the Response itself is passed on unchanged.

import type { PacelineError } from "../errors.ts";
import type { Evidence } from "../evidence.ts";
import type { Kind } from "../types.ts";
import type { Call } from "./call.ts";

export interface GivenUp {
  kind: Kind;
  status: number | undefined;
  /** The retries were the inner layer's to make. */
  spent: boolean;
  /** Why the rest of a batch should not start. */
  stop: PacelineError | undefined;
  /** A limiter that outlives its batch has seen it. */
  isShared: boolean;
  /** Its place among all failures that were given up on. */
  serial: number;
  /** The limiter of a task that was given up on. */
  owner: object | undefined;
}

const OUR_HEADER = /^x-should-retry: false$\n?/m;
/** An SDK turns an answer into an error within a few turns, so few are needed at once. */
const MOST_COPIES = 1024;

const failures = new WeakMap<object, GivenUp>();
/** By its status and headers, for the SDKs that copy them into their errors. */
const copies = new Map<string, GivenUp>();

/** How many failures have been given up on. An attempt notes it as it starts. */
export let givenUpCount = 0;

export function remember(result: unknown, details: Omit<GivenUp, "serial">): GivenUp {
  const givenUp = { ...details, serial: ++givenUpCount };
  if (Object(result) === result) failures.set(result as object, givenUp);
  return givenUp;
}

export function rememberHead(evidence: Evidence, givenUp: GivenUp): void {
  const head = headOf(evidence);
  copies.delete(head);
  copies.set(head, givenUp);
  if (copies.size > MOST_COPIES) copies.delete(copies.keys().next().value!);
}

/** What a layer said of this failure. Takes the header that it added out of `evidence`. */
export function recall(evidence: Evidence): GivenUp | undefined {
  const copy = evidence.status >= 400 ? copies.get(headOf(evidence)) : undefined;
  if (copy) evidence.headers = evidence.headers.replace(OUR_HEADER, "");
  return evidence.sources.map((source) => failures.get(source)).find(Boolean) ?? copy;
}

/** As `recall`, for a layer that ran inside `call`'s attempt. */
export function recallWithin(call: Call, evidence: Evidence): GivenUp | undefined {
  const known = recall(evidence);
  const child = call.someDetails?.childFailure;
  // Some SDKs keep nothing of an answer but its status.
  const isLike = child && !child.owner && child.status === evidence.status && !evidence.headers;
  if (!known) return isLike ? child : undefined;
  // A worker may throw one error object every time. Its siblings are not inner layers.
  const isSibling = known.owner === call.driver && known.serial > (child?.serial ?? 0);
  return known.serial > call.givenUpAtStart && !isSibling ? known : undefined;
}

/** The provider never served the attempt's last request, so its value may be made of the refusal. */
export function wasTurnedAway(call: Call): boolean {
  const last = call.someDetails?.lastChild;
  return last !== undefined && !last.owner && (last.kind === "quota" || last.kind === "throttled");
}

function headOf({ status, headers }: Evidence): string {
  return `${status}\n${headers}`;
}
