// What users see: types, errors and option rules. This folder imports nothing outside itself.

import type { Checkpoint } from "./checkpoint.ts";
import type { Listener } from "./events.ts";
import type { Limits, ScopeLimits } from "./limits.ts";
import type { Verdict } from "./outcome.ts";
import type { PoolMember } from "./pool.ts";
import type { Progress } from "./progress.ts";
import type { Report } from "./report.ts";
import type { RunningCall } from "./running.ts";
import type { Stats } from "./stats.ts";
import type { Budget, Usage } from "./usage.ts";

/** Options of one call. A limiter or a batch sets their defaults. Times are milliseconds. */
export interface CallOptions {
  /**
   * For each attempt. Default: 10 minutes. `Infinity` turns it off. A task that has it from its
   * limiter, or by default, times out only after that long with no request or child at work.
   */
  timeout?: number | undefined;
  /** For the whole call, queueing and retries included. Default: none. */
  totalTimeout?: number | undefined;
  /** The longest silence in the body of a response to `fetch`. Default: `timeout`. */
  idleTimeout?: number | undefined;
  /**
   * A count of sends, the first and any 429s included. By default, trouble that other calls share is
   * waited out, and a call that fails among successes gets three to five sends.
   */
  maxAttempts?: number | undefined;
  /**
   * `true` if running twice is harmless. A worker is retried only then. `false` forbids it. A
   * limiter's does not repeat a worker that has had a request served; a batch's or a call's does.
   */
  idempotent?: boolean | undefined;
  /** Sees each thrown error and each `Response`. Returns `undefined` to leave it to `classify`. */
  verdict?:
    | ((result: unknown) => Verdict | undefined | PromiseLike<Verdict | undefined>)
    | undefined;
  /** Who shares a pause, an outage, a stop and a pace. Default: the origin for `fetch`, else one. */
  scope?: string | undefined;
  /** Tokens to reserve. Default: an estimate for `fetch`, else none. */
  cost?: number | undefined;
  /** Higher goes first. Default: 0. */
  priority?: number | undefined;
  /** Tenants of the same priority take turns. */
  tenant?: string | undefined;
  /** Calls with the same one keep to one member of the pool, while that costs little. */
  affinity?: string | undefined;
  /** Aborts now, running attempts too. */
  signal?: AbortSignal | undefined;
  onEvent?: Listener | undefined;
}

/** What `call.member` is where nothing says whether the limiter has a pool. */
type AnyMember = PoolMember | undefined;

export interface LimiterOptions<Member = AnyMember> extends Limits, CallOptions {
  /** Deployments or keys that can do the same work. Each attempt goes to one of them. */
  pool?: readonly Member[] | undefined;
  /** Limits for each scope that has a name, such as a cap for each origin or ceilings for each model. */
  perScope?: ((name: string) => ScopeLimits | undefined) | undefined;
  /** What the limiter's `fetch` wraps. Default: the global, looked up at each call. */
  fetch?: typeof fetch | undefined;
  /** Options for each request, for when an SDK is the one that calls `fetch`. */
  perRequest?: ((request: RequestSummary) => CallOptions | undefined) | undefined;
  /** Shares the cap, the ceilings, pauses and quota stops with other processes. */
  store?: Store | undefined;
}

/** Made by `redisStore` or `durableObjectStore`. */
export interface Store {
  readonly name: string;
}

export interface RequestSummary {
  url: string;
  method: string;
  headers: Headers;
  /** The body, if it was given as text. */
  body: string | undefined;
}

/** `fetch`, with call options under `init.paceline`. */
export type Fetch = (
  input: string | URL | Request,
  init?: RequestInit & { paceline?: CallOptions | undefined },
) => Promise<Response>;

export type Task<Result, Member = AnyMember> = (call: Call<Member>) => Result | PromiseLike<Result>;
export type Run<Member = AnyMember> = <Result>(
  task: Task<Result, Member>,
  options?: CallOptions,
) => Promise<Result>;

export type Step<Member = AnyMember> = <Result>(
  name: string,
  task: Task<Result, Member>,
  options?: CallOptions,
) => Promise<Result>;

/** One attempt, as its worker or task sees it. */
export interface Call<Member = AnyMember> {
  /** Aborts at the deadline, or when the caller aborts. Pass it to whatever does the work. */
  readonly signal: AbortSignal;
  /** From 1. */
  readonly attempt: number;
  /** The entry of the limiter's `pool` that this attempt goes to. */
  readonly member: Member;
  /** The same on every attempt, and safe to put in a header. */
  readonly idempotencyKey: string;
  /** Adds tokens that the limiter could not see. The attempt is then not charged its `cost`. */
  readonly reportUsage: (usage: number | (Partial<Usage> & { model?: string })) => void;
  /** Bound to this call's limiter and signal. */
  readonly fetch: Fetch;
  readonly run: Run<Member>;
  /**
   * As `run`, but a value that it has given is kept across this call's attempts and, with a
   * checkpoint, across runs. Each step of an attempt needs its own name.
   */
  readonly step: Step<Member>;
}

/** One attempt, as a batch's worker sees it. */
export interface ItemCall<Item, Member = AnyMember> extends Call<Member> {
  /** Adds to the batch if this attempt succeeds, unless the item's `key` has been seen. */
  add(this: void, item: Item): void;
}

/** `AsyncDisposable` where the program's `lib` has it, and otherwise nothing. */
type Disposal = SymbolConstructor extends { readonly asyncDispose: infer Key extends symbol }
  ? { readonly [_ in Key]: () => Promise<void> }
  : object;

export interface InstallOptions {
  /** Each is a scheme, a host and perhaps a port, such as `https://api.openai.com`. */
  origins: readonly (string | URL)[];
}

export interface Limiter<Member = AnyMember> extends Disposal {
  readonly run: Run<Member>;
  readonly fetch: Fetch;
  /** Puts the global `fetch` under the limiter for those origins, and returns what undoes that. */
  readonly install: (options: InstallOptions) => () => void;
  /** Calls `fn`, with `options` as the defaults of all that it submits. It takes no slot or deadline. */
  readonly with: <Result>(options: CallOptions, fn: () => Result) => Result;
  /** The pace and what limits it are those of `scope`, or else of the busiest scope. */
  readonly stats: (scope?: string) => Stats;
  /** The calls that are at work, oldest first, and what each is waiting for. */
  readonly running: () => RunningCall[];
  /** Where the time has gone since the first call, and what each scope has done. */
  readonly report: () => Report;
  /** Limits apply at once; call options apply to the calls submitted afterwards. */
  configure(this: void, options: Partial<Omit<LimiterOptions<Member>, "store">>): void;
  /** Starts nothing until `resume`. Running calls go on. */
  readonly pause: () => void;
  readonly resume: () => void;
  /**
   * Refuses new work with `CLOSED`, and resolves once the rest has ended. What is left after
   * `timeout` is aborted. `await using` closes with no timeout.
   */
  readonly close: (options?: { timeout?: number | undefined }) => Promise<void>;
}

export type Items<Item> = Iterable<Item> | AsyncIterable<Item>;

/** A cap, the options of a limiter for this batch alone, a limiter, or the enclosing call. */
export type Limit<Member = AnyMember> =
  number | LimiterOptions<Member> | Limiter<Member> | Call<Member>;

export type Worker<Item, Result, Member = AnyMember> = (
  item: Item,
  index: number,
  call: ItemCall<Item, Member>,
) => Result | PromiseLike<Result>;

/** Gives one result for each item, in order. An `Error` among them is that item's failure. */
export type PackWorker<Item, Result, Member = AnyMember> = (
  items: Item[],
  call: ItemCall<Item, Member>,
) => readonly Result[] | PromiseLike<readonly Result[]>;

export interface PackOptions {
  /** The most items in one call. */
  size: number;
  /** The most that their `cost` may add up to. */
  maxCost?: number | undefined;
}

export type PerItemOption = "scope" | "cost" | "priority" | "tenant" | "affinity";

type PerItem<Item> = {
  [Name in PerItemOption]?: CallOptions[Name] | ((item: Item, index: number) => CallOptions[Name]);
};

type Key<Item> = (item: Item, index: number) => string | number;

/** A checkpoint has to know its batch and its items again. */
export type BatchOptions<Item = unknown> = AnyBatchOptions<Item> &
  ({ checkpoint?: undefined } | { job: string; key: Key<Item> });

interface AnyBatchOptions<Item> extends Omit<CallOptions, PerItemOption>, PerItem<Item> {
  /** Starts nothing new, and keeps what finishes. */
  stopSignal?: AbortSignal | undefined;
  /** Refuses a longer input. An array is refused before any call. */
  maxItems?: number | undefined;
  /** Names the batch. Default: random. */
  job?: string | undefined;
  /** Names each item. Default: its index. */
  key?: Key<Item> | undefined;
  /**
   * What an item's result depends on, such as a prompt's name. A checkpointed item runs again when
   * this changes. Without it, an item that has changed is an error.
   */
  version?: string | Key<Item> | undefined;
  /** Records each item, so that a rerun skips those that are done. Needs `job` and `key`. */
  checkpoint?: Checkpoint | undefined;
  /** A spending cap for the calls inside its items, on any limiter. With a `checkpoint`, it spans reruns. */
  budget?: Budget | undefined;
  /** Called at the start, four times a second, on a stop, and at the end. */
  onProgress?: ((progress: Progress) => unknown) | undefined;
}

export type StreamOptions<Item = unknown> = BatchOptions<Item> & {
  /** Yields in input order rather than as calls finish. */
  ordered?: boolean | undefined;
  /** With `ordered`, how many outcomes may wait behind a slow item. Default: 1,000, or more for packs. */
  buffer?: number | undefined;
};
