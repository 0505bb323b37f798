export type * from "./api/checkpoint.ts";
export { type ErrorCode, PacelineError } from "./api/errors.ts";
export type { PacelineEvent } from "./api/events.ts";
export type * from "./api/limits.ts";
export type * from "./api/outcome.ts";
export type * from "./api/pool.ts";
export type { FailureGroup, Progress } from "./api/progress.ts";
export type * from "./api/report.ts";
export type * from "./api/running.ts";
export type { Counts, MemberStats, Obstacle, Stats } from "./api/stats.ts";
export type {
  BatchOptions,
  Call,
  CallOptions,
  Fetch,
  InstallOptions,
  ItemCall,
  Items,
  Limit,
  Limiter,
  LimiterOptions,
  PackOptions,
  PackWorker,
  RequestSummary,
  Step,
  Store,
  StreamOptions,
  Task,
  Worker,
} from "./api/types.ts";
export type * from "./api/usage.ts";
export { packed } from "./batch/packed.ts";
export { type Classification, classify } from "./classify.ts";
export { backend } from "./engine/binding.ts";
export { createLimiter } from "./limiter.ts";
export { mapLimit, mapSettled, mapStream } from "./map.ts";
