/// <reference lib="esnext.disposable" />
import { createLimiter } from "paceline";

export async function disposed(): Promise<number> {
  await using limiter = createLimiter({ concurrency: 1 });
  return await limiter.with({ priority: 1 }, () => limiter.run(() => 1));
}
