import { type ConnectionOptions, type Job, type Queue, Worker } from "bullmq";
import { type Call, classify, type Limiter, PacelineError } from "paceline";

/** A worker whose jobs stay in their queue, with their attempts unspent, while the provider takes none. */
export function pacedWorker<Data, Result>(
  queue: Queue<Data>,
  connection: ConnectionOptions,
  limiter: Limiter,
  work: (job: Job<Data>, call: Call) => Promise<Result>,
): Worker<Data, Result> {
  async function process(job: Job<Data>): Promise<Result> {
    try {
      return await limiter.run((call) => work(job, call));
    } catch (error) {
      const waitMs = await waitAfter(error);
      if (waitMs === undefined) throw error;
      await queue.rateLimit(Math.max(1, Math.ceil(waitMs)));
      throw Worker.RateLimitError();
    }
  }
  // BullMQ heeds `rateLimit` only if the worker has a `limiter`, so this one is out of reach.
  const unreachable = { max: 1e9, duration: 1000 };
  return new Worker(queue.name, process, { connection, concurrency: 16, limiter: unreachable });
}

async function waitAfter(error: unknown): Promise<number | undefined> {
  // An SDK wraps the limiter's error in one of its own.
  for (let cause = error; cause instanceof Error; cause = cause.cause) {
    if (cause instanceof PacelineError && cause.retryAt) return cause.retryAt - Date.now();
  }
  // The calls that met the stop have the provider's own error. The next one is told when it ends.
  const { kind, waitMs = 1000 } = await classify(error);
  return kind === "quota" || kind === "throttled" ? waitMs : undefined;
}
