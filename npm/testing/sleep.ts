/** Marks the vendor's own timers, so that `clock.delays` shows only the code under test. */
export const UNRECORDED: unique symbol = Symbol.for("paceline.testing.unrecorded");

/** Waits on whichever timers are installed now. `Infinity` waits for the abort alone. */
export function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) return reject(signal.reason);
    if (ms <= 0) return resolve();
    const wake = () => {
      signal?.removeEventListener("abort", abort);
      resolve();
    };
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const marked = Object.assign(wake, { [UNRECORDED]: true });
    const timer = ms === Infinity ? undefined : setTimeout(marked, Math.ceil(ms));
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** Stops waiting for `work` at the abort, though the work goes on. */
export function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal | undefined) {
  return new Promise<Result>((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    signal?.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
