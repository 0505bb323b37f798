import { createLimiter, PacelineError } from "paceline";

const shared = {
  limiter: createLimiter({ concurrency: 4 }),
  error: new PacelineError("TIMEOUT", "late"),
};

export type Shared = typeof shared;
