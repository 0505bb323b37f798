export { mapLimit, mapSettled } from "./batch/map.ts";
export { mapStream } from "./batch/stream.ts";
export { backend } from "./binding.ts";
export type * from "./checkpoint.ts";
export { type Classification, classify } from "./classify.ts";
export { type ErrorCode, PacelineError } from "./errors.ts";
export type { PacelineEvent } from "./events.ts";
export { createLimiter } from "./limiter.ts";
export type { Progress } from "./progress.ts";
export type {
  AttemptRecord,
  BatchOptions,
  Call,
  CallOptions,
  Counts,
  Fetch,
  Items,
  Kind,
  Limit,
  Limiter,
  LimiterOptions,
  Limits,
  Obstacle,
  Outcome,
  RequestSummary,
  Stats,
  Store,
  StreamOptions,
  Task,
  Verdict,
  Worker,
} from "./types.ts";
